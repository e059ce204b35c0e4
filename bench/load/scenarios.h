// Each starts its own daemon on a Unix socket, prints its figures, and fails the run if a promise is broken.
#pragma once

#include "common/console.h"

namespace hopsum::bench {

struct LoadSettings {
  unsigned streams = 1000, requests = 8, request_kib = 1024, memory_mib = 256, seconds = 600;
  bool judges_memory = true;  // a sanitizer's own memory would swamp the daemon's
};

// Many streams at once, more than --memory allows.
void flood(const LoadSettings& settings, cli::Console& console);

// Mixed calls, with cancellations, killed clients and stalled senders.
void soak(const LoadSettings& settings, cli::Console& console);

// Small requests beside huge jobs.
void latency(const LoadSettings& settings, cli::Console& console);

}  // namespace hopsum::bench
