// Owners of CUDA's resources, and the one place where its errors become ours.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <memory>
#include <string>

#include "hopsum/bytes.h"
#include "hopsum/error.h"

namespace hopsum::cuda {

inline void check(cudaError_t code, const char* doing) {
  if (code == cudaSuccess) return;
  throw Error(ErrorKind::kUnavailable,
              std::string(doing) + " failed: " + cudaGetErrorString(code) + " (" + cudaGetErrorName(code) + ")");
}

template <auto kRelease>
struct Releaser {
  template <class Handle>
  void operator()(Handle* handle) const {
    // A failed device fails every release in the same way, so say it once.
    thread_local cudaError_t last_reported = cudaSuccess;
    const cudaError_t code = kRelease(handle);
    if (code == cudaSuccess || code == cudaErrorCudartUnloading || code == last_reported) return;
    last_reported = code;
    std::fprintf(stderr, "hopsum: releasing a GPU resource failed: %s\n", cudaGetErrorString(code));
  }
};

using Stream = std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>>;
using Event = std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>>;
using DeviceMemory = std::unique_ptr<uint8_t, Releaser<cudaFree>>;
using PinnedMemory = std::unique_ptr<uint8_t, Releaser<cudaFreeHost>>;
using Registration = std::unique_ptr<uint8_t, Releaser<cudaHostUnregister>>;

inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return Stream(stream);
}

inline Event make_event(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return Event(event);
}

inline DeviceMemory allocate_on_device(size_t size) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, size), "allocating device memory");
  return DeviceMemory(static_cast<uint8_t*>(memory));
}

inline PinnedMemory allocate_pinned(size_t size) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, size), "allocating pinned memory");
  return PinnedMemory(static_cast<uint8_t*>(memory));
}

inline Registration pin(MutableBytes memory) {
  check(cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterDefault), "pinning memory");
  return Registration(memory.data());
}

inline void copy_async(void* to, const void* from, size_t size, cudaStream_t stream) {
  if (size > 0) check(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream), "copying");
}

// The same number of bytes on the device and in pinned memory.
class Mirror {
 public:
  // Grows by doubling and loses the contents, so that a steady load allocates nothing.
  void reserve(size_t size) {
    if (size <= capacity_) return;
    *this = {};
    host_ = allocate_pinned(std::bit_ceil(size));
    device_ = allocate_on_device(std::bit_ceil(size));
    capacity_ = std::bit_ceil(size);
  }

  uint8_t* host() const { return host_.get(); }
  uint8_t* device() const { return device_.get(); }
  void upload(size_t size, cudaStream_t stream) const { copy_async(device(), host(), size, stream); }
  void download(size_t size, cudaStream_t stream) const { copy_async(host(), device(), size, stream); }

  // Uploads a table, and gives it as the device has it.
  template <class Row>
  std::span<const Row> send(std::span<const Row> rows, cudaStream_t stream) {
    reserve(rows.size_bytes());
    std::copy(rows.begin(), rows.end(), reinterpret_cast<Row*>(host()));
    upload(rows.size_bytes(), stream);
    return {reinterpret_cast<const Row*>(device()), rows.size()};
  }

 private:
  PinnedMemory host_;
  DeviceMemory device_;
  size_t capacity_ = 0;
};

}  // namespace hopsum::cuda
