#include <utility>

#include "keccakp_kernel.h"
#include "kernel_body.h"
#include "resources.h"

namespace hopsum::cuda {

// Small blocks spread a few thousand leaves over all the multiprocessors.
constexpr unsigned kBlockThreads = 64;

template <int kRateWords, int kRounds, int kCvWords, class Input>
__global__ void __launch_bounds__(kBlockThreads) leaf_kernel(const uint8_t* leaves, unsigned count, uint64_t* cvs) {
  const size_t leaf = blockIdx.x * kBlockThreads + threadIdx.x;
  if (leaf < count)
    hash_one_leaf<kRateWords, kRounds, kCvWords, Input>(leaves + leaf * kChunkSize, cvs + leaf * kCvWords);
}

template <int kRateWords, int kRounds>
__global__ void __launch_bounds__(kBlockThreads) sponge_kernel(const SpongeJob* jobs, unsigned count) {
  const unsigned index = blockIdx.x * kBlockThreads + threadIdx.x;
  if (index >= count) return;
  const SpongeJob job = jobs[index];
  run_one_sponge<kRateWords, kRounds>(job);
}

namespace {

struct Kernels {
  void (*aligned_leaves)(const uint8_t*, unsigned, uint64_t*) = nullptr;
  void (*unaligned_leaves)(const uint8_t*, unsigned, uint64_t*) = nullptr;
  void (*sponges)(const SpongeJob*, unsigned) = nullptr;
};

template <size_t kIndex>
Kernels kernels_at() {
  constexpr Algorithm kAlgorithm = kAlgorithms[kIndex];
  constexpr int kRateWords = kAlgorithm.rate / 8, kRounds = kAlgorithm.rounds, kCvWords = kAlgorithm.cv_size / 8;
  Kernels kernels;
  if constexpr (kRateWords > 0) kernels.sponges = sponge_kernel<kRateWords, kRounds>;
  if constexpr (kCvWords > 0) {
    kernels.aligned_leaves = leaf_kernel<kRateWords, kRounds, kCvWords, AlignedInput>;
    kernels.unaligned_leaves = leaf_kernel<kRateWords, kRounds, kCvWords, UnalignedInput>;
  }
  return kernels;
}

template <size_t... kIndex>
Kernels kernels_of(const Algorithm& algorithm, std::index_sequence<kIndex...> /*all*/) {
  return std::array{kernels_at<kIndex>()...}.at(algorithm.id - 1);
}

Kernels kernels_of(const Algorithm& algorithm) {
  return kernels_of(algorithm, std::make_index_sequence<kAlgorithms.size()>());
}

unsigned blocks_for(size_t threads) { return (threads + kBlockThreads - 1) / kBlockThreads; }

}  // namespace

void launch_leaves(const Algorithm& algorithm, const uint8_t* leaves, size_t count, uint8_t* cvs, cudaStream_t stream) {
  if (count == 0) return;
  const Kernels kernels = kernels_of(algorithm);
  const auto kernel = reinterpret_cast<uintptr_t>(leaves) % 8 == 0 ? kernels.aligned_leaves : kernels.unaligned_leaves;
  kernel<<<blocks_for(count), kBlockThreads, 0, stream>>>(leaves, count, reinterpret_cast<uint64_t*>(cvs));
  check(cudaGetLastError(), "launching the leaf kernel");
}

void launch_sponges(const Algorithm& algorithm, const SpongeJob* jobs, size_t count, cudaStream_t stream) {
  if (count == 0) return;
  kernels_of(algorithm).sponges<<<blocks_for(count), kBlockThreads, 0, stream>>>(jobs, count);
  check(cudaGetLastError(), "launching the sponge kernel");
}

}  // namespace hopsum::cuda
