// The CUDA back end. This header needs no CUDA toolkit.
//
// CUDA is called on threads of hopsum's own, so the caller's current device and last error stay as they are.
#pragma once

#include "hopsum/engine.h"

namespace hopsum::cuda {

// The visible GPUs, or why there are none. For EngineOptions::find_devices.
DeviceSurvey find_devices();

// Waits for the work now in `stream` (a cudaStream_t) of the GPU with this ordinal, and finds where each message is. An
// engine hashes a message in that GPU's memory in place, and copies one in pinned memory with no staging.
// Throws if part of a message is not mapped, or if all this takes longer than `timeout`.
std::vector<MessageRun> locate(int ordinal, std::span<const ByteView> messages, void* stream = nullptr,
                               std::chrono::milliseconds timeout = EngineOptions().gpu_timeout);

// Cuts a long list of messages into a few batches, so that the GPU hashes each while the next is being located.
class Waves {
 public:
  // Counts the next message. Returns true if the current batch ends with it, and should now be started.
  bool ends_with(uint64_t size) {
    seen_ += size;
    if (seen_ < next_end_) return false;
    next_end_ = 4 * seen_;  // locating is several times as fast as hashing
    return true;
  }

 private:
  uint64_t seen_ = 0, next_end_ = uint64_t{512} << 20;
};

// An engine that uses one GPU, for data that is already there. Only each message's first chunk and tail, the chaining
// values and a sample of the leaves cross the bus. Thread-safe; keep it, since starting takes a while.
class DeviceHasher {
 public:
  // Throws with the reason unless the GPU with this ordinal passes its known-answer tests.
  explicit DeviceHasher(int ordinal = 0);

  // Hashes `size` bytes at `data`, of any alignment, once the work now in `stream` has run. Blocks until the digest is
  // known. The algorithm must be a tree: KT128, KT256 or M14.
  // `data` may also be host memory, which is then copied in as it is hashed; pinned memory goes at the bus's speed.
  Result hash(const void* data, uint64_t size, void* stream = nullptr, const Parameters& parameters = {});

  // The same for many messages, such as a model's tensors. The result's `digest` holds the digests one after another.
  Result hash_batch(std::span<const ByteView> messages, void* stream = nullptr, const Parameters& parameters = {});

 private:
  int ordinal_;
  Engine engine_;
};

// DeviceHasher::hash_batch on any engine that has the GPU.
Result hash_batch(Engine& engine, int ordinal, std::span<const ByteView> messages, void* stream = nullptr,
                  const Parameters& parameters = {});

}  // namespace hopsum::cuda
