# Builds with hopsum, or as a project of its own: against an installed hopsum, or with -DHOPSUM_GIT=URL.
cmake_minimum_required(VERSION 3.25)
project(hopsum_examples LANGUAGES C CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(HOPSUM_GIT)
  include(FetchContent)
  FetchContent_Declare(hopsum GIT_REPOSITORY ${HOPSUM_GIT} GIT_TAG HEAD)
  FetchContent_MakeAvailable(hopsum)
elseif(PROJECT_IS_TOP_LEVEL)
  find_package(hopsum REQUIRED)
endif()

add_executable(hash_file hash_file.cpp)
target_link_libraries(hash_file PRIVATE hopsum::core)

add_executable(hash_in_c hash_in_c.c)
target_link_libraries(hash_in_c PRIVATE hopsum::c)

if(TARGET hopsum::jobs)
  add_executable(audit_folder audit_folder.cpp)
  target_link_libraries(audit_folder PRIVATE hopsum::jobs)
endif()

if(TARGET hopsum::client)
  add_executable(hash_on_daemon hash_on_daemon.cpp)
  target_link_libraries(hash_on_daemon PRIVATE hopsum::client)
endif()

find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND AND TARGET hopsum::cuda)
  add_executable(hash_device_memory hash_device_memory.cpp)
  target_link_libraries(hash_device_memory PRIVATE hopsum::cuda CUDA::cudart)
endif()
