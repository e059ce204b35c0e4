# Each folder is a layer, and sees the headers of only those that it links to.
function(add_layer name kind)
  add_library(hopsum_${name} ${kind} ${ARGN})
  target_include_directories(hopsum_${name} PUBLIC include)
endfunction()

add_subdirectory(checksums)
add_subdirectory(core)
add_subdirectory(input)
add_subdirectory(engine)

# The four as users link them: one library, which needs only the C++ standard library.
add_library(hopsum_core STATIC
  $<TARGET_OBJECTS:hopsum_checksums_layer> $<TARGET_OBJECTS:hopsum_core_layer>
  $<TARGET_OBJECTS:hopsum_input_layer> $<TARGET_OBJECTS:hopsum_engine_layer>)
add_library(hopsum::core ALIAS hopsum_core)
target_compile_features(hopsum_core PUBLIC cxx_std_20)
foreach(layer IN ITEMS checksums core input engine)
  target_include_directories(hopsum_core PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${layer}/include>)
endforeach()
target_link_libraries(hopsum_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The bare part of a layer needs no library, so that Python's `_native` module can be built with only a compiler.
function(add_bare_part layer below)
  list(TRANSFORM ARGN PREPEND ${layer}/)
  add_library(hopsum_${layer}_bare STATIC ${ARGN})
  target_include_directories(hopsum_${layer}_bare PUBLIC ${layer}/include)
  target_link_libraries(hopsum_${layer}_bare PUBLIC ${below})
endfunction()

if(HOPSUM_PROGRAMS OR HOPSUM_PYTHON)
  add_bare_part(support "hopsum_input_layer;$<LINK_ONLY:hopsum_core>"
    ascii.cpp line_reader.cpp output_file.cpp records.cpp text.cpp url.cpp work_file.cpp)
  add_subdirectory(storage)  # all of it is bare
  add_bare_part(manifest hopsum_storage manifest_file.cpp reader.cpp tally.cpp tensor_list.cpp)
  target_include_directories(hopsum_manifest_bare PUBLIC image/include)
  add_bare_part(dedup hopsum_storage scan.cpp scan_context.cpp
    corpus/corpus_scan.cpp corpus/corpus_walk.cpp corpus/output_folder.cpp corpus/partitions.cpp corpus/spool.cpp
    corpus/tables.cpp corpus/unfinished_output.cpp)

  # This also needs nlohmann's JSON header, which PyPI has.
  find_path(HOPSUM_JSON_INCLUDE nlohmann/json.hpp REQUIRED)
  add_library(hopsum_checkpoint STATIC manifest/checkpoint.cpp manifest/checkpoint_files.cpp manifest/checkpoint_json.cpp)
  target_include_directories(hopsum_checkpoint PUBLIC manifest/include)
  target_include_directories(hopsum_checkpoint SYSTEM PRIVATE ${HOPSUM_JSON_INCLUDE})
  target_link_libraries(hopsum_checkpoint PUBLIC hopsum_core)

  # Compares a checkpoint with a loaded model. The casts are vectorized only with these options.
  add_library(hopsum_weights STATIC manifest/float_cast.cpp manifest/leaf_comparer.cpp manifest/tensor_slice.cpp)
  target_compile_options(hopsum_weights PRIVATE -O3 -fno-trapping-math)
  target_link_libraries(hopsum_weights PUBLIC hopsum_checkpoint)
endif()

if(HOPSUM_PROGRAMS)
  add_subdirectory(urls)
endif()

if(HOPSUM_PROGRAMS OR HOPSUM_PYTHON_JOBS)
  add_subdirectory(support)
  add_subdirectory(image)
  add_subdirectory(manifest)
  add_subdirectory(dedup)
  add_subdirectory(repair)

  # The jobs as users link them: a shared library that keeps what they are built on to itself.
  set(job_layers hopsum_support hopsum_storage hopsum_image hopsum_checkpoint hopsum_manifest hopsum_grouping hopsum_dedup
                 hopsum_support_bare hopsum_manifest_bare hopsum_dedup_bare hopsum_repair)
  list(TRANSFORM job_layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE job_objects)
  add_library(hopsum_jobs SHARED ${job_objects})
  add_library(hopsum::jobs ALIAS hopsum_jobs)
  set_target_properties(hopsum_jobs PROPERTIES OUTPUT_NAME hopsum-jobs)
  foreach(layer IN ITEMS support storage image manifest dedup repair)
    target_include_directories(hopsum_jobs PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${layer}/include>)
  endforeach()
  target_link_libraries(hopsum_jobs PUBLIC hopsum_core PRIVATE "$<BUILD_INTERFACE:${job_layers}>")
  make_self_contained(hopsum_jobs)
endif()
