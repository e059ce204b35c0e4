#pragma once

#include "hopsum/cuda.h"
#include "product/bench.h"

namespace hopsum::bench {

// The test data on the first GPU and in pinned memory, and calls that run one stage of GPU hashing by itself.
class GpuData {
 public:
  // Null in a build without CUDA.
  static std::unique_ptr<GpuData> make(ByteView data, uint64_t wanted_device_size);
  virtual ~GpuData() = default;

  // The data, repeated as far as the GPU has room.
  virtual ByteView on_device() const = 0;
  virtual ByteView pinned() const = 0;

  virtual void copy_in() = 0;                                    // all of pinned()
  virtual void run_leaf_kernel(const Algorithm& algorithm) = 0;  // all of on_device()
};

// Both pointers are null without a GPU.
void measure_tensors(Bench& bench, const GpuData* gpu_data, cuda::DeviceHasher* hasher, const Ceiling& leaf_kernel);

}  // namespace hopsum::bench
