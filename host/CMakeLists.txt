# Each folder is a layer, and sees the headers of only those that it links to.
function(add_layer name kind)
  add_library(hopsum_${name} ${kind} ${ARGN})
  target_include_directories(hopsum_${name} PUBLIC include)
endfunction()

add_subdirectory(core)
add_subdirectory(input)
add_subdirectory(engine)

# The three as users link them: one library, which needs only the C++ standard library.
add_library(hopsum_core STATIC
  $<TARGET_OBJECTS:hopsum_core_layer> $<TARGET_OBJECTS:hopsum_input_layer> $<TARGET_OBJECTS:hopsum_engine_layer>)
add_library(hopsum::core ALIAS hopsum_core)
target_compile_features(hopsum_core PUBLIC cxx_std_20)
foreach(layer IN ITEMS core input engine)
  target_include_directories(hopsum_core PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${layer}/include>)
endforeach()
target_link_libraries(hopsum_core PUBLIC Threads::Threads)

# Apart from the rest of its layer, since the Python module needs it and none of that layer's libraries.
if(HOPSUM_PROGRAMS OR HOPSUM_PYTHON)
  find_path(HOPSUM_JSON_INCLUDE nlohmann/json.hpp REQUIRED)
  add_library(hopsum_checkpoint STATIC manifest/checkpoint.cpp)
  target_include_directories(hopsum_checkpoint PUBLIC manifest/include)
  target_include_directories(hopsum_checkpoint SYSTEM PRIVATE ${HOPSUM_JSON_INCLUDE})
  target_link_libraries(hopsum_checkpoint PUBLIC hopsum_core)
endif()

if(HOPSUM_PROGRAMS)
  add_subdirectory(support)
  add_subdirectory(storage)
  add_subdirectory(image)
  add_subdirectory(manifest)
  add_subdirectory(dedup)

  # The jobs as users link them: a shared library that keeps what they are built on to itself.
  set(job_layers hopsum_support hopsum_storage hopsum_image hopsum_checkpoint hopsum_manifest hopsum_grouping hopsum_dedup)
  list(TRANSFORM job_layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE job_objects)
  add_library(hopsum_jobs SHARED ${job_objects})
  add_library(hopsum::jobs ALIAS hopsum_jobs)
  set_target_properties(hopsum_jobs PROPERTIES OUTPUT_NAME hopsum-jobs)
  foreach(layer IN ITEMS support storage image manifest dedup)
    target_include_directories(hopsum_jobs PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${layer}/include>)
  endforeach()
  target_link_libraries(hopsum_jobs PUBLIC hopsum_core PRIVATE "$<BUILD_INTERFACE:${job_layers}>")
  make_self_contained(hopsum_jobs)
endif()
