#include "helpers/cuda_spy.h"

#include <cuda_runtime_api.h>

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

cudaError_t __real_cudaSetDevice(int ordinal);
cudaError_t __wrap_cudaSetDevice(int ordinal) {
  hopsum::test::selected_gpus |= 1U << (ordinal & 31);
  return __real_cudaSetDevice(ordinal);
}

cudaError_t __real_cudaFree(void* memory);
cudaError_t __wrap_cudaFree(void* memory) {
  ++hopsum::test::device_frees;
  const cudaError_t code = __real_cudaFree(memory);
  return hopsum::test::freeing_fails ? cudaErrorLaunchFailure : code;
}
}
// NOLINTEND(bugprone-reserved-identifier)
