add_library(hopsum_calls STATIC
  calls/batch_call.cpp calls/call.cpp calls/call_table.cpp calls/duplicates_call.cpp calls/entry_calls.cpp
  calls/files_call.cpp calls/hash_call.cpp calls/leaves_call.cpp calls/map_call.cpp calls/passed_files.cpp
  calls/pieces_call.cpp calls/rate_table.cpp
  calls/roots.cpp calls/storage_call.cpp calls/threaded_call.cpp calls/wire.cpp)
target_include_directories(hopsum_calls PUBLIC .)
target_link_libraries(hopsum_calls PUBLIC hopsum_conversions hopsum_dedup hopsum_manifest)

add_custom_command(
  OUTPUT health.pb.cc health.pb.h
  COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=. health.proto
  DEPENDS health.proto)

add_executable(hopsumd
  health.pb.cc certificates.cpp descriptor_socket.cpp info.cpp listeners.cpp log.cpp main.cpp metrics.cpp settings.cpp
  transport.cpp)
target_link_libraries(hopsumd PRIVATE hopsum_calls hopsum_modules hopsum_command_line hopsum_cuda_grouping hopsum_proto
  gRPC::grpc++_reflection spdlog::spdlog nlohmann_json::nlohmann_json prometheus-cpp::pull OpenSSL::SSL)
add_dependencies(hopsumd hopsum_urls)
set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/health.pb.cc PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
set_property(SOURCE settings.cpp PROPERTY COMPILE_OPTIONS -O0)
