find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

foreach(name IN ITEMS known_answers.txt koala_answers.txt)
  configure_file(data/${name} ${PROJECT_BINARY_DIR}/share/hopsum/test-data/${name} COPYONLY)
endforeach()

add_library(hopsum_test_support STATIC support/support.cpp)
target_include_directories(hopsum_test_support PUBLIC .)
target_link_libraries(hopsum_test_support PUBLIC hopsum_internal GTest::gmock)

function(add_suite name)
  cmake_parse_arguments(suite "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${suite_SOURCES})
  target_link_libraries(${name} PRIVATE ${suite_LIBRARIES} hopsum_test_support GTest::gmock_main)
  target_compile_options(${name} PRIVATE -O0)  # halves the build; the product's code is what must be fast
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

add_suite(hopsum-core-tests
  SOURCES core/baseline_kernels.cpp core/engine_test.cpp core/file_test.cpp core/gpu_fault_test.cpp
          core/hasher_test.cpp core/kernel_body_test.cpp core/koala_test.cpp
  LIBRARIES hopsum_cuda)
set_property(SOURCE core/baseline_kernels.cpp PROPERTY COMPILE_OPTIONS -O1 -Wno-psabi -fno-sanitize=all)
if(HOPSUM_CUDA)
  find_package(CUDAToolkit REQUIRED)
  target_sources(hopsum-core-tests PRIVATE core/device_memory_test.cpp)
  target_link_libraries(hopsum-core-tests PRIVATE CUDA::cudart)
endif()
