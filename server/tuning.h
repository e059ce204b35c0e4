#pragma once

#include <grpcpp/server_builder.h>

namespace hopsum::server {

inline void tune_flow_control(grpc::ServerBuilder& builder) {
  // gRPC's probe would widen the window to tens of megabytes a stream, which is what back-pressure must prevent.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, getenv("B") ? 1 : 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, getenv("W") ? atoi(getenv("W")) : 2 << 20);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20);
}

}  // namespace hopsum::server
