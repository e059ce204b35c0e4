#pragma once

#include "product/bench.h"

namespace hopsum::bench {

// The rate of gRPC streams that hash nothing: the daemon's transport settings, and a server that drops each request.
Ceiling measure_idle_streams(Bench& bench, unsigned streams, uint64_t size);

}  // namespace hopsum::bench
