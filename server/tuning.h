#pragma once

#include <grpcpp/server_builder.h>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>

namespace hopsum::server {

// By default malloc gives each freed request back to the kernel, and the page faults then cost as much as the hashing.
// This keeps at most `arena_bytes` in each of four arenas.
inline void keep_freed_buffers(int arena_bytes = 64 << 20) {
  mallopt(M_ARENA_MAX, 4);
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, arena_bytes);
}

// A thread that wakes then waits for a free core, and does not interrupt one that is hashing. That halves the switches
// between threads. Threads inherit it, so it comes before any starts.
inline void avoid_preemption() {
  const sched_param no_priority{};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

inline void allow_many_connections() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// The window is how much a client may send on a stream before the daemon has read it.
enum class Window {
  // gRPC's probe keeps it at twice what the connection carries in a round trip, and at 4 MiB or more. As the resource
  // quota fills, it narrows the window, down to nothing.
  kFollowsTheLink,
  // 1 MiB. In a flood, the probe's first windows alone would fill a small quota.
  kNarrow,
};

inline void tune_flow_control(grpc::ServerBuilder& builder, Window window = Window::kFollowsTheLink) {
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, window == Window::kFollowsTheLink ? 1 : 0);
  if (window == Window::kFollowsTheLink) return;
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 20);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20);
}

}  // namespace hopsum::server
