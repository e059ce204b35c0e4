set(schema ${CMAKE_CURRENT_SOURCE_DIR}/hopsum/v1/hash.proto)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/hopsum/v1/hash)
add_custom_command(
  OUTPUT ${generated}.pb.cc ${generated}.pb.h ${generated}.grpc.pb.cc ${generated}.grpc.pb.h
  COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=. --grpc_out=.
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${schema}
  DEPENDS ${schema})

# The messages alone, for code that has no transport.
add_library(hopsum_messages STATIC ${generated}.pb.cc)
target_include_directories(hopsum_messages SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(hopsum_messages PUBLIC protobuf::libprotobuf)

add_library(hopsum_conversions INTERFACE)
target_include_directories(hopsum_conversions INTERFACE .)
target_link_libraries(hopsum_conversions INTERFACE hopsum_messages hopsum_image hopsum_grouping)

add_library(hopsum_proto STATIC ${generated}.grpc.pb.cc)
target_link_libraries(hopsum_proto PUBLIC hopsum_messages gRPC::grpc++)
