#include <thrust/device_vector.h>
#include <thrust/system/cuda/execution_policy.h>

#include "../resources.h"
#include "dedup/grouping/group_thrust.h"
#include "gpu/grouping.h"

namespace hopsum::cuda {
namespace {

// Thrust's own allocators throw from destructors when cudaFree fails, which ends the process. This one does not.
template <class T, class Pointer>
struct Allocator {
  using value_type = T;
  using pointer = Pointer;

  Pointer allocate(size_t count) {
    return Pointer(reinterpret_cast<T*>(allocate_on_device(count * sizeof(T)).release()));
  }
  void deallocate(Pointer memory, size_t /*count*/) noexcept { Releaser<cudaFree>()(thrust::raw_pointer_cast(memory)); }
  bool operator==(const Allocator&) const = default;
};

template <class T>
using DeviceVector = thrust::device_vector<T, Allocator<T, thrust::device_ptr<T>>>;

size_t free_bytes() {
  size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total), "asking for the GPU's memory");
  return free;
}

Groups group(std::span<const uint64_t> words, size_t width) {
  const DeviceMemory resident = allocate_on_device(words.size_bytes());
  check(cudaMemcpy(resident.get(), words.data(), words.size_bytes(), cudaMemcpyHostToDevice), "copying digests");
  Allocator<char, char*> temporary;
  return grouping::group_with_thrust<DeviceVector>(
      thrust::cuda::par(temporary), reinterpret_cast<const uint64_t*>(resident.get()), words.size() / width, width);
}

}  // namespace

GpuGrouping gpu_grouping() { return {free_bytes, group}; }

}  // namespace hopsum::cuda
