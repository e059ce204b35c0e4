include(CMakePackageConfigHelpers)

# Always lib/, which is where the programs look for the client library.
set(CMAKE_INSTALL_LIBDIR lib)
set(package_folder lib/cmake/hopsum)

function(install_library name export)
  set_target_properties(hopsum_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS hopsum_${name} EXPORT ${export} INCLUDES DESTINATION include)
  foreach(folder IN LISTS ARGN)
    install(DIRECTORY ${folder}/include/hopsum DESTINATION include)
  endforeach()
endfunction()

install_library(core hopsum-targets host/core host/input host/engine)
install_library(c hopsum-targets client/c)
install_library(cuda hopsum-cuda-targets cuda)
install(FILES LICENSE README.md CHANGELOG.md DESTINATION share/doc/hopsum)
install(DIRECTORY docs DESTINATION share/doc/hopsum)

if(HOPSUM_PROGRAMS)
  set(programs hopsum hopsumd hopsum-dedup hopsum-repair hopsum-bench)
  install_library(jobs hopsum-targets host/support host/storage host/image host/manifest host/dedup host/repair)
  install_library(client hopsum-targets client)
  install(TARGETS ${programs})
  install(TARGETS hopsum_urls LIBRARY DESTINATION lib)
  install(TARGETS hopsum_cuda_grouping)
  set_target_properties(${programs} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(DIRECTORY proto/hopsum DESTINATION share/hopsum/proto)
  install(FILES packaging/hopsumd.service DESTINATION share/hopsum)

  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${Python3_EXECUTABLE}\"
    \"${PROJECT_SOURCE_DIR}/scripts/write_manuals.py\" \"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\"
    \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/share\" ${programs})")
endif()

if(TARGET hopsum-program-tests)
  install(TARGETS hopsum-core-tests hopsum-tools-tests hopsum-near-tests hopsum-image-tests hopsum-manifest-tests hopsum-call-tests hopsum-program-tests COMPONENT tests EXCLUDE_FROM_ALL)
  install(PROGRAMS packaging/hopsum-check-gpu TYPE BIN COMPONENT tests EXCLUDE_FROM_ALL)
  install(DIRECTORY tests/data/ DESTINATION share/hopsum/test-data COMPONENT tests EXCLUDE_FROM_ALL)
endif()

install(EXPORT hopsum-targets NAMESPACE hopsum:: DESTINATION ${package_folder})
install(EXPORT hopsum-cuda-targets NAMESPACE hopsum:: DESTINATION ${package_folder})
configure_file(cmake/hopsum-config.cmake.in hopsum-config.cmake @ONLY)
write_basic_package_version_file(hopsum-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/hopsum-config.cmake ${PROJECT_BINARY_DIR}/hopsum-config-version.cmake DESTINATION ${package_folder})
