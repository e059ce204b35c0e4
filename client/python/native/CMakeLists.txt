# hopsum._native. One build makes it for two Pythons, which nanobind's own CMake functions cannot.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import nanobind; print(nanobind.__path__[0], end='')"
                OUTPUT_VARIABLE nanobind COMMAND_ERROR_IS_FATAL ANY)
set(HOPSUM_STABLE_ABI_INCLUDE "" CACHE PATH "The headers of Python 3.12, for the wheel that serves it and all later ones")
set_property(SOURCE ${nanobind}/src/nb_combined.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

function(add_module_objects name python_headers)
  add_library(${name} OBJECT ${ARGN}
    column.cpp hash_object.cpp interpreter.cpp items.cpp module.cpp process_engine.cpp tensors.cpp view.cpp
    ${nanobind}/src/nb_combined.cpp)
  target_include_directories(${name} SYSTEM PRIVATE ${python_headers} ${nanobind}/include ${nanobind}/ext/robin_map/include)
  target_compile_options(${name} PRIVATE -fvisibility=hidden -fno-strict-aliasing)
  target_compile_definitions(${name} PRIVATE NB_DOMAIN=hopsum NB_COMPACT_ASSERTIONS)
  target_link_libraries(${name} PUBLIC hopsum_checkpoint hopsum_manifest_bare hopsum_dedup_bare hopsum_cuda)
endfunction()

# Another package may have loaded an older C++ library first. Some systems lack the static one.
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ HOPSUM_HAS_STATIC_LIBSTDCXX)

# Writes python/FOLDER/_native.SUFFIX.so, which shows the process only its entry point.
function(add_module name objects folder suffix)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE ${objects})
  target_link_options(${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                      $<$<BOOL:${HOPSUM_HAS_STATIC_LIBSTDCXX}>:-static-libstdc++>)
  set_target_properties(${name} PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .${suffix}.so
                                           LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/${folder})
endfunction()

# A wheel's module holds its own CUDA runtime too: a shared one could be taken for PyTorch's, or the reverse.
function(add_wheel_module abi objects suffix)
  add_module(hopsum_python_${abi} ${objects} ${abi} ${suffix} ${ARGN})
  target_link_options(hopsum_python_${abi} PRIVATE -s)
  target_link_libraries(hopsum_python_${abi} PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,CUDA::cudart_static>)
endfunction()

add_module_objects(hopsum_python_objects "${Python3_INCLUDE_DIRS}")
add_module(hopsum_python hopsum_python_objects here ${Python3_SOABI})
if(HOPSUM_CUDA AND TARGET CUDA::cudart_static)
  add_wheel_module(cp311 hopsum_python_objects ${Python3_SOABI})
  if(HOPSUM_STABLE_ABI_INCLUDE)
    add_module_objects(hopsum_python_stable_objects ${HOPSUM_STABLE_ABI_INCLUDE} EXCLUDE_FROM_ALL)
    target_compile_definitions(hopsum_python_stable_objects PRIVATE Py_LIMITED_API=0x030C0000)
    set_target_properties(hopsum_python_stable_objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    add_wheel_module(abi3 hopsum_python_stable_objects abi3 EXCLUDE_FROM_ALL)
  endif()
endif()
