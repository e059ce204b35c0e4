# The package's modules. One build makes them for two Pythons, which nanobind's own CMake functions cannot.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import nanobind; print(nanobind.__path__[0], end='')"
                OUTPUT_VARIABLE nanobind COMMAND_ERROR_IS_FATAL ANY)
set(HOPSUM_STABLE_ABI_INCLUDE "" CACHE PATH "The headers of Python 3.12, for the wheel that serves it and all later ones")
set_property(SOURCE ${nanobind}/src/nb_combined.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

# Another package may have loaded an older C++ library first. Some systems lack the static one.
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ HOPSUM_HAS_STATIC_LIBSTDCXX)

# Compiles hopsum._NAME for each Python. In a wheel it holds its own CUDA runtime too, since a shared one could be taken
# for PyTorch's, or the reverse.
function(add_python_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "SOURCES;LIBRARIES")
  add_module_objects(${name}_objects "${Python3_INCLUDE_DIRS}")
  link_module(here ${name}_objects ${Python3_SOABI})
  link_module(cp311 ${name}_objects ${Python3_SOABI})
  if(HOPSUM_STABLE_ABI_INCLUDE)
    add_module_objects(${name}_stable_objects ${HOPSUM_STABLE_ABI_INCLUDE})
    target_compile_definitions(hopsum_python_${name}_stable_objects PRIVATE Py_LIMITED_API=0x030C0000)
    set_target_properties(hopsum_python_${name}_stable_objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    link_module(abi3 ${name}_stable_objects abi3)
  endif()
endfunction()

# Each module has its own C++ library, so each also has its own copy of nanobind.
function(add_module_objects objects python_headers)
  set(target hopsum_python_${objects})
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${module_SOURCES}
    native/interpreter.cpp native/keywords.cpp native/python_workers.cpp native/shard_notes.cpp
    ${nanobind}/src/nb_combined.cpp)
  target_include_directories(${target} PRIVATE native .. ../include)
  target_include_directories(${target} SYSTEM PRIVATE ${python_headers} ${nanobind}/include ${nanobind}/ext/robin_map/include)
  target_compile_options(${target} PRIVATE -fvisibility=hidden -fno-strict-aliasing)
  target_compile_definitions(${target} PRIVATE NB_DOMAIN=hopsum_${name} NB_COMPACT_ASSERTIONS)
  target_link_libraries(${target} PUBLIC ${module_LIBRARIES} hopsum_cuda)
endfunction()

# Writes python/FOLDER/_NAME.SUFFIX.so, which shows the process only its entry point.
function(link_module folder objects suffix)
  set(target hopsum_python_${name}_${folder})
  add_library(${target} MODULE EXCLUDE_FROM_ALL)
  add_dependencies(hopsum_python_${folder} ${target})
  target_link_libraries(${target} PRIVATE hopsum_python_${objects})
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                        $<$<BOOL:${HOPSUM_HAS_STATIC_LIBSTDCXX}>:-static-libstdc++>)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME _${name} SUFFIX .${suffix}.so
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/${folder})
  if(NOT folder STREQUAL "here")
    target_link_options(${target} PRIVATE -s)
    if(TARGET CUDA::cudart_static)
      target_link_libraries(${target} PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,CUDA::cudart_static>)
    endif()
  endif()
endfunction()

# These build every module: for the Python that runs here, and for each of the two wheels.
add_custom_target(hopsum_python_here)
add_custom_target(hopsum_python ALL)
add_dependencies(hopsum_python hopsum_python_here)
add_custom_target(hopsum_python_cp311 ALL)
add_custom_target(hopsum_python_abi3)

add_python_module(native
  SOURCES native/bare_repeats.cpp
          native/column.cpp native/corpus_parts.cpp native/hash_object.cpp native/items.cpp native/manifest_parts.cpp
          native/module.cpp native/process_engine.cpp native/shard_hashing.cpp native/stored_weights.cpp
          native/tensors.cpp native/view.cpp
  LIBRARIES hopsum_weights hopsum_manifest_bare hopsum_dedup_bare)
if(HOPSUM_PROGRAMS OR HOPSUM_PYTHON_JOBS)
  add_python_module(jobs
    SOURCES jobs/duplicates.cpp jobs/job.cpp jobs/manifests.cpp jobs/module.cpp jobs/options.cpp jobs/records.cpp
            jobs/repair.cpp jobs/shard_tasks.cpp ../common/modules.cpp
    LIBRARIES hopsum_repair hopsum_manifest hopsum_dedup ${CMAKE_DL_LIBS})
endif()
