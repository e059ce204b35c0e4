#pragma once

#include "engine/dispatcher.h"
#include "engine/serial_lanes.h"
#include "input/readers.h"

namespace hopsum {

// The parts of an engine. Each uses only those before it.
struct Runtime {
  explicit Runtime(EngineOptions chosen);
  ~Runtime();

  SliceRunner& runner() { return daemons ? *daemons : dispatcher; }

  const EngineOptions options;
  std::atomic<uint64_t> done_bytes = 0;
  std::atomic<bool> is_cancelled = false;
  Workers workers{options.threads, options.caller_works};
  Readers readers;
  const std::shared_ptr<GpuPool> gpus = std::make_shared<GpuPool>(options, workers);
  Dispatcher<RealMachine> dispatcher{options, workers, *gpus};
  SerialLanes serial_lanes{*options.kernel, options.threads, workers};
  std::unique_ptr<SliceRunner> daemons;  // set before any work, to take the dispatcher's place
};

}  // namespace hopsum
