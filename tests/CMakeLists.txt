find_package(GTest CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE test_data RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/data CONFIGURE_DEPENDS data/*)
foreach(name IN LISTS test_data)
  configure_file(data/${name} ${PROJECT_BINARY_DIR}/share/hopsum/test-data/${name} COPYONLY)
endforeach()

add_library(hopsum_test_support STATIC helpers/process.cpp helpers/support.cpp)
target_include_directories(hopsum_test_support PUBLIC .)
target_compile_options(hopsum_test_support PRIVATE -O1)  # std::regex takes long to optimize
target_link_libraries(hopsum_test_support PUBLIC hopsum_core GTest::gmock)

function(add_suite name)
  cmake_parse_arguments(suite "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${suite_SOURCES})
  target_link_libraries(${name} PRIVATE ${suite_LIBRARIES} hopsum_test_support GTest::gmock_main)
  target_compile_options(${name} PRIVATE -O0)  # halves the build; the product's code is what must be fast
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

add_suite(hopsum-core-tests
  SOURCES checksums/checksums_test.cpp core/baseline_kernels.cpp engine/engine_test.cpp input/file_test.cpp engine/gpu_fault_test.cpp
          engine/gpu_neighbour_test.cpp engine/gpu_pipeline_test.cpp core/hasher_test.cpp cuda/kernel_body_test.cpp core/koala_test.cpp
          engine/placement_test.cpp input/mounts_test.cpp input/reading_test.cpp helpers/failing_allocation.cpp
  LIBRARIES hopsum_cuda OpenSSL::Crypto)
target_link_options(hopsum-core-tests PRIVATE LINKER:--wrap=_Znwm)
set_property(SOURCE engine/placement_test.cpp PROPERTY COMPILE_OPTIONS -O1)
set_property(SOURCE core/baseline_kernels.cpp PROPERTY COMPILE_OPTIONS -O1 -Wno-psabi -fno-sanitize=all)

add_suite(hopsum-tools-tests
  SOURCES bench/bench_summary_test.cpp dedup/dedup_test.cpp storage/file_batch_test.cpp dedup/grouping_test.cpp
          dedup/index_test.cpp dedup/records_test.cpp
          dedup/repeats_test.cpp support/text_test.cpp dedup/corpus_scan_test.cpp dedup/output_folder_test.cpp
  LIBRARIES nlohmann_json::nlohmann_json hopsum_bench_report hopsum_image hopsum_dedup hopsum_cuda_grouping)
add_suite(hopsum-near-tests SOURCES dedup/near_test.cpp dedup/words_test.cpp
  LIBRARIES nlohmann_json::nlohmann_json utf8proc::utf8proc hopsum_dedup)
add_suite(hopsum-image-tests SOURCES image/map_test.cpp image/map_update_test.cpp image/qcow2_test.cpp LIBRARIES hopsum_image)
add_suite(hopsum-manifest-tests
  SOURCES manifest/audit_test.cpp manifest/check_test.cpp manifest/checkpoint_test.cpp manifest/reader_test.cpp
          manifest/list_formats_test.cpp manifest/tensor_test.cpp manifest/update_test.cpp storage/walk_test.cpp
          manifest/bag_test.cpp manifest/compare_test.cpp manifest/hub_cache_test.cpp manifest/scrub_test.cpp storage/read_limit_test.cpp
  LIBRARIES nlohmann_json::nlohmann_json hopsum_checkpoint hopsum_manifest)
if(HOPSUM_CUDA)
  target_sources(hopsum-core-tests PRIVATE cuda/device_memory_test.cpp)
  foreach(suite IN ITEMS hopsum-core-tests hopsum-tools-tests)
    target_sources(${suite} PRIVATE helpers/cuda_spy.cpp)
    target_link_libraries(${suite} PRIVATE CUDA::cudart)
    target_link_options(${suite} PRIVATE LINKER:--wrap=cudaSetDevice,--wrap=cudaFree)
  endforeach()
endif()
add_suite(hopsum-url-tests SOURCES storage/url_test.cpp LIBRARIES hopsum_urls_layer)
add_suite(hopsum-call-tests SOURCES server/hash_call_test.cpp server/other_calls_test.cpp server/rate_table_test.cpp
          LIBRARIES hopsum_calls)

# Prebuilt gRPC hides its synchronization from ThreadSanitizer, so that runs only on the suites above.
if(HOPSUM_SANITIZE STREQUAL "thread")
  return()
endif()

add_suite(hopsum-program-tests
  SOURCES programs/checksums_test.cpp programs/corpus_test.cpp programs/daemon_test.cpp programs/killed_dedup_test.cpp
          programs/dedup_test.cpp programs/descriptor_test.cpp
          programs/false_duplicate_test.cpp programs/hopsum_test.cpp programs/image_test.cpp programs/on_server_test.cpp
          programs/output_test.cpp programs/qcow2_test.cpp programs/released_test.cpp programs/manifest_test.cpp
          programs/scrub_test.cpp
  LIBRARIES hopsum_client hopsum_cuda SQLite3::SQLite3)
add_library(hopsum-plain-renames MODULE helpers/plain_renames.cpp)
add_dependencies(hopsum-program-tests hopsum hopsumd hopsum-dedup hopsum-plain-renames)

add_suite(hopsum-repair-tests SOURCES repair/image_repair_test.cpp repair/folder_repair_test.cpp programs/repair_test.cpp
  LIBRARIES hopsum_repair)
add_library(hopsum-disk-faults MODULE helpers/disk_faults.cpp)
add_dependencies(hopsum-repair-tests hopsum hopsum-repair hopsum-disk-faults)

add_test(NAME Load.Flood COMMAND hopsum-load flood)
add_test(NAME Load.Soak COMMAND hopsum-load soak --seconds 10)
if(HOPSUM_SANITIZE)
  return()
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_test(NAME Bench.ChecksEveryDigest COMMAND hopsum-bench --quick --max-size 32M --json bench.json --html bench.html)
add_test(NAME Docs.ExamplesRun COMMAND Python3::Interpreter ${here}/outside/docs.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
add_test(NAME Outside.ConsumersBuild COMMAND ${here}/outside/consumers ${PROJECT_BINARY_DIR})
if(HOPSUM_CUDA)
  add_test(NAME Kernel.HasNoSpillsAndFewInstructions
           COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/bench/check_kernel.py $<TARGET_FILE:hopsum>)
endif()

# These need the toolchain that ./dev makes.
if(HOPSUM_CUDA AND EXISTS "$ENV{CUDA_HOME}/conda-meta")
  add_test(NAME Outside.ArchiveRunsAlone COMMAND ${here}/outside/archive)
  add_test(NAME Arm.GivesTheKnownAnswers COMMAND ${here}/arm/run aarch64-conda-linux-gnu-g++ qemu-execve-aarch64)
  set(ray_tests client/python/tests/test_ray.py)
  add_test(NAME Python.Package COMMAND ${PROJECT_SOURCE_DIR}/scripts/python-env pytest client/python --ignore=${ray_tests}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  add_test(NAME Python.Ray COMMAND ${PROJECT_SOURCE_DIR}/scripts/python-env pytest ${ray_tests}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  add_test(NAME Stores.BucketsAndTheWeb COMMAND ${PROJECT_SOURCE_DIR}/scripts/python-env pytest tests/stores
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(Python.Package Outside.ConsumersBuild Arm.GivesTheKnownAnswers PROPERTIES COST 100)
  set_tests_properties(Python.Ray PROPERTIES RUN_SERIAL ON)  # on busy cores, Ray's nodes miss their own deadlines to start
endif()
