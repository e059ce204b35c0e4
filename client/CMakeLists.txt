add_library(hopsum_remote STATIC
  remote/client.cpp remote/connection.cpp remote/hash_stream.cpp remote/passing.cpp remote/probe.cpp remote/remote.cpp
  remote/remote_image.cpp remote/retry.cpp remote/same_storage.cpp remote/server_cutter.cpp remote/server_file.cpp
  remote/server_queue.cpp remote/server_storage.cpp remote/server_walk.cpp remote/sockets.cpp remote/stripes.cpp
  remote/thread_operation.cpp)
target_include_directories(hopsum_remote PUBLIC . include)
target_link_libraries(hopsum_remote PUBLIC hopsum_conversions gRPC::grpc++ PRIVATE OpenSSL::SSL)

# The same as a shared library that keeps gRPC to itself. The programs load it when they are given --server.
add_library(hopsum_client SHARED $<TARGET_OBJECTS:hopsum_remote>)
add_library(hopsum::client ALIAS hopsum_client)
set_target_properties(hopsum_client PROPERTIES OUTPUT_NAME hopsum-client)
target_include_directories(hopsum_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/host/storage/include>)
target_link_libraries(hopsum_client PUBLIC hopsum_core PRIVATE $<BUILD_INTERFACE:hopsum_remote>)
make_self_contained(hopsum_client)

add_library(hopsum_modules STATIC common/modules.cpp)
target_include_directories(hopsum_modules PUBLIC . include)
target_link_libraries(hopsum_modules PUBLIC hopsum_storage PRIVATE ${CMAKE_DL_LIBS})

add_library(hopsum_common STATIC common/advice.cpp common/console.cpp common/progress.cpp common/shared_options.cpp)
target_link_libraries(hopsum_common PUBLIC hopsum_command_line hopsum_modules nlohmann_json::nlohmann_json
                                    PRIVATE indicators::indicators)

add_executable(hopsum
  cli/device_command.cpp cli/main.cpp cli/manifest_commands.cpp cli/map_commands.cpp cli/modes.cpp cli/options.cpp
  cli/own_fmt.cpp cli/report.cpp cli/scrub_command.cpp)
target_link_libraries(hopsum PRIVATE hopsum_common hopsum_manifest hopsum_cuda)
add_dependencies(hopsum hopsum_client hopsum_urls)

# Loading the shared C++ library takes as long as all the rest of a short run. The client library loads it for itself,
# so the program's copy stays hidden. libgcc stays shared, since exceptions need one unwinder.
set_property(SOURCE cli/own_fmt.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ HOPSUM_HAS_STATIC_LIBSTDCXX)
if(HOPSUM_HAS_STATIC_LIBSTDCXX AND NOT HOPSUM_SANITIZE)
  target_link_options(hopsum PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
endif()

add_executable(hopsum-dedup dedup/commands.cpp dedup/main.cpp dedup/options.cpp)
target_link_libraries(hopsum-dedup PRIVATE hopsum_common hopsum_dedup hopsum_cuda_grouping)
add_dependencies(hopsum-dedup hopsum_client hopsum_urls)

# Apart from hopsum, which must hold no code that writes to data.
add_executable(hopsum-repair repair/main.cpp repair/options.cpp repair/report.cpp)
target_link_libraries(hopsum-repair PRIVATE hopsum_common hopsum_repair)
add_dependencies(hopsum-repair hopsum_urls)

# These run once, and CLI11 takes long to optimize.
set_property(SOURCE common/shared_options.cpp cli/modes.cpp cli/options.cpp dedup/options.cpp repair/options.cpp PROPERTY COMPILE_OPTIONS -O1)
