#pragma once

#include <sys/types.h>

#include "hopsum/engine.h"
#include "interpreter.h"

namespace hopsum::python {

// Below this, handing work to the engine's threads costs more than it saves.
inline constexpr uint64_t kMinSharedSize = uint64_t{2} << 20;

// An engine that starts on first use, and again in a forked child. Its methods need the GIL.
class ProcessEngine {
 public:
  explicit ProcessEngine(EngineOptions options) : options_(std::move(options)) {}

  // The one for data on the host; and one for tensors, which opens only the GPUs that they lie on.
  static ProcessEngine& for_host();
  static ProcessEngine& for_tensors();

  // Calls that are under way finish on the engines that they have.
  static void configure(Backend backend, unsigned threads);

  std::shared_ptr<Engine> get();

  // Gives back its threads and memory, once the calls that are under way have finished. The next call starts anew.
  void release();

  // Whether the caller's thread should do this much by itself.
  bool is_too_little(uint64_t size) const { return size < kMinSharedSize && options_.backend != Backend::kGpu; }

  HashOutput hash(const Range& message, const Parameters& parameters);
  HashOutput hash(const std::shared_ptr<Source>& source, const Parameters& parameters);
  HashOutput hash_batch(std::vector<MessageRun> messages, const Parameters& parameters, MutableBytes digests);

 private:
  EngineOptions options_;
  std::shared_ptr<Engine> engine_;
  pid_t owner_ = 0;
};

}  // namespace hopsum::python
