// Hashes a buffer that work on a CUDA stream is still filling, without bringing it to the host.
#include <cuda_runtime_api.h>
#include <hopsum/cuda.h>

#include <cstdio>

int main() {
  constexpr size_t kSize = size_t{64} << 20;
  try {
    hopsum::cuda::DeviceHasher hasher;
    cudaStream_t stream = nullptr;
    void* buffer = nullptr;
    if (cudaStreamCreate(&stream) != cudaSuccess || cudaMalloc(&buffer, kSize) != cudaSuccess ||
        cudaMemsetAsync(buffer, 'x', kSize, stream) != cudaSuccess) {
      throw std::runtime_error(cudaGetErrorString(cudaGetLastError()));
    }
    for (const uint8_t byte : hasher.hash(buffer, kSize, stream).digest) std::printf("%02x", byte);
    std::printf("\n");
    return cudaFree(buffer) == cudaSuccess && cudaStreamDestroy(stream) == cudaSuccess ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
