#pragma once

#include <grpcpp/server_builder.h>
#include <malloc.h>
#include <sys/resource.h>

namespace hopsum::server {

// By default malloc gives each freed request back to the kernel, and the page faults then cost as much as the hashing.
// This keeps at most 16 MiB in each of four arenas.
inline void keep_freed_buffers() {
  mallopt(M_ARENA_MAX, 4);
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
}

inline void allow_many_connections() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

inline void tune_flow_control(grpc::ServerBuilder& builder) {
  // gRPC's probe would widen the window to tens of megabytes a stream, which is what back-pressure must prevent.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 20);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20);
}

}  // namespace hopsum::server
