// The CUDA back end. This header needs no CUDA toolkit.
#pragma once

#include <memory>

#include "hopsum/engine.h"

namespace hopsum::cuda {

// The visible GPUs, or why there are none. For EngineOptions::find_devices.
DeviceSurvey find_devices();

// Hashes data that is already on a GPU. Only the first chunk, the tail, the chaining values and a few leaves sampled
// for checking cross the bus. One object is for one thread at a time; keep it, since it owns pinned buffers.
class DeviceHasher {
 public:
  // Throws with the reason unless the GPU with this ordinal passes its known-answer tests.
  explicit DeviceHasher(int ordinal = 0);
  ~DeviceHasher();

  // Hashes `size` bytes at `data`, of any alignment, once the work now in `stream` (a cudaStream_t) has run.
  // Blocks until the digest is known. The algorithm must be a tree: KT128, KT256 or M14.
  // `data` may also be host memory, which is then copied in as it is hashed; pinned memory goes at the bus's speed.
  Result hash(const void* data, uint64_t size, void* stream = nullptr, const Parameters& parameters = {});

 private:
  class Ring;
  std::unique_ptr<Ring> ring_;
};

}  // namespace hopsum::cuda
