add_library(hopsum_bench_common STATIC common/children.cpp common/delay_proxy.cpp)
target_include_directories(hopsum_bench_common PUBLIC .)
target_link_libraries(hopsum_bench_common PUBLIC hopsum_common hopsum_remote)

# The reports are a separate library, so that the tests can give them made-up results.
add_library(hopsum_bench_report STATIC product/html.cpp product/report.cpp product/summary.cpp)
target_include_directories(hopsum_bench_report PUBLIC .)
target_link_libraries(hopsum_bench_report PRIVATE hopsum_command_line nlohmann_json::nlohmann_json)
target_compile_options(hopsum_bench_report PRIVATE -O0)  # nothing in it is timed

add_executable(hopsum-bench
  product/batches.cpp product/bench.cpp product/files.cpp product/free_share.cpp product/gpu_data.cpp
  product/gpu_limit.cpp product/idle_server.cpp product/main.cpp product/messages.cpp product/network.cpp
  product/tensors.cpp product/test_file.cpp product/uncached.cpp)
target_link_libraries(hopsum-bench PRIVATE hopsum_bench_common hopsum_bench_report hopsum_grouping hopsum_cuda_grouping)
add_dependencies(hopsum-bench hopsum hopsumd)
if(HOPSUM_CUDA)
  set_property(SOURCE product/gpu_data.cpp product/gpu_limit.cpp PROPERTY COMPILE_DEFINITIONS HOPSUM_HAS_CUDA)
  target_link_libraries(hopsum-bench PRIVATE CUDA::cudart)
endif()
# Nothing in these is timed.
set_property(SOURCE product/main.cpp load/main.cpp PROPERTY COMPILE_OPTIONS -O0)

if(NOT HOPSUM_TESTS)
  return()
endif()

add_executable(hopsum-load load/main.cpp load/scenarios.cpp)
target_link_libraries(hopsum-load PRIVATE hopsum_bench_common)
add_dependencies(hopsum-load hopsum hopsumd)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_executable(hopsum-order-round EXCLUDE_FROM_ALL order_round/machine_code.cpp order_round/main.cpp)
  target_include_directories(hopsum-order-round PRIVATE . ../host/core/include)
  target_compile_options(hopsum-order-round PRIVATE -mavx2)  # no SSE code beside the AVX-512 that it times
endif()

add_executable(hopsum-loopback loopback/bare_copy.cpp loopback/main.cpp)
target_link_libraries(hopsum-loopback PRIVATE hopsum_bench_common OpenSSL::SSL)
add_dependencies(hopsum-loopback hopsumd)
set_property(SOURCE loopback/main.cpp PROPERTY COMPILE_OPTIONS -O0)  # CLI11 takes long to optimize

find_package(benchmark CONFIG REQUIRED)
add_executable(hopsum-micro micro.cpp)
target_link_libraries(hopsum-micro PRIVATE hopsum_dedup benchmark::benchmark)
set(HOPSUM_XKCP "" CACHE STRING "XKCP's K12 libraries, for hopsum-micro to compare with")
if(HOPSUM_XKCP)
  target_compile_definitions(hopsum-micro PRIVATE HOPSUM_HAS_XKCP)
  target_link_libraries(hopsum-micro PRIVATE "$<LINK_GROUP:RESCAN,${HOPSUM_XKCP}>")
endif()
