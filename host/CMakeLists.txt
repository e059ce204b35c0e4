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
  add_library(hopsum_checkpoint STATIC dataset/checkpoint.cpp)
  target_include_directories(hopsum_checkpoint PUBLIC dataset/include)
  target_include_directories(hopsum_checkpoint SYSTEM PRIVATE ${HOPSUM_JSON_INCLUDE})
  target_link_libraries(hopsum_checkpoint PUBLIC hopsum_core)
endif()

if(HOPSUM_PROGRAMS)
  add_subdirectory(support)
  add_subdirectory(dataset)
  add_subdirectory(dedup)
endif()
