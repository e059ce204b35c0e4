// Owners of CUDA's resources, and the one place where its errors become ours.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <string>

#include "hopsum/device.h"

namespace hopsum::cuda {

// Whether the process can no longer use the device. That is so after CUDA's sticky errors, and if the GPU cannot run
// our code.
inline bool is_fatal(cudaError_t code) {
  constexpr cudaError_t kLasting[] = {cudaErrorIllegalAddress,
                                      cudaErrorLaunchFailure,
                                      cudaErrorLaunchTimeout,
                                      cudaErrorAssert,
                                      cudaErrorHardwareStackError,
                                      cudaErrorIllegalInstruction,
                                      cudaErrorMisalignedAddress,
                                      cudaErrorInvalidAddressSpace,
                                      cudaErrorInvalidPc,
                                      cudaErrorECCUncorrectable,
                                      cudaErrorNvlinkUncorrectable,
                                      cudaErrorContextIsDestroyed,
                                      cudaErrorExternalDevice,
                                      cudaErrorUnknown,
                                      cudaErrorMpsClientTerminated,
                                      cudaErrorNoKernelImageForDevice,
                                      cudaErrorUnsupportedPtxVersion};
  return std::ranges::find(kLasting, code) != std::end(kLasting);
}

inline void check(cudaError_t code, const char* doing) {
  if (code == cudaSuccess) return;
  const std::string message =
      std::string(doing) + " failed: " + cudaGetErrorString(code) + " (" + cudaGetErrorName(code) + ")";
  if (is_fatal(code)) throw DeviceFault(message);
  throw Error(ErrorKind::kUnavailable, message);
}

// Call this only on hopsum's own threads. It relaxes the capture mode, since in CUDA's default mode this thread's calls
// would spoil a graph that another thread is capturing.
inline void enter_device(int ordinal) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check(cudaThreadExchangeStreamCaptureMode(&mode), "setting the capture mode");
  check(cudaSetDevice(ordinal), "selecting the GPU");
}

template <auto kRelease>
struct Releaser {
  template <class Handle>
  void operator()(Handle* handle) const {
    const cudaError_t code = kRelease(handle);
    // On a failed device every release fails. The call that first met the failure has already reported it.
    if (code == cudaSuccess || code == cudaErrorCudartUnloading || is_fatal(code)) return;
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

}  // namespace hopsum::cuda
