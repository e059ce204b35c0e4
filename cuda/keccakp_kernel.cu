#include <utility>

#include "keccakp_kernel.h"
#include "kernel_body.h"
#include "resources.h"

namespace hopsum::cuda {

constexpr unsigned kCopyThreads = 256;
constexpr unsigned kSpongeThreads = 64;  // small blocks spread a few thousand jobs over all the multiprocessors

// Half of a round's rotations are by this many bits or more.
using MultiplyingLane = SplitLane<28>;

template <int kRateWords, int kRounds, int kCvWords, class Loader, class Lane = SplitLane<>>
__global__ void __launch_bounds__(kMaxBlockThreads, 1) leaf_kernel(const LeafBlock* blocks, uint64_t* cvs) {
  const LeafBlock block = blocks[blockIdx.x];
  if (threadIdx.x >= block.count) return;
  hash_one_leaf<kRateWords, kRounds, kCvWords, Loader, Lane>(block.leaves + threadIdx.x * kChunkSize,
                                                             cvs + size_t{block.first_cv + threadIdx.x} * kCvWords);
}

__global__ void __launch_bounds__(kCopyThreads) gather_kernel(const GatheredPiece* pieces, uint8_t* output) {
  const GatheredPiece piece = pieces[blockIdx.x];
  for (unsigned at = threadIdx.x; at < piece.size; at += kCopyThreads) output[piece.offset + at] = piece.bytes[at];
}

template <int kRateWords, int kRounds>
__global__ void __launch_bounds__(kSpongeThreads) sponge_kernel(const SpongeJob* jobs, unsigned count) {
  const unsigned index = blockIdx.x * kSpongeThreads + threadIdx.x;
  if (index >= count) return;
  const SpongeJob job = jobs[index];
  run_one_sponge<kRateWords, kRounds>(job);
}

namespace {

struct Kernels {
  std::array<void (*)(const LeafBlock*, uint64_t*), 4> leaves = {};  // for each LeafKernel::Code
  void (*sponges)(const SpongeJob*, unsigned) = nullptr;
};

template <size_t kIndex>
Kernels kernels_at() {
  constexpr Algorithm kAlgorithm = kAlgorithms[kIndex];
  constexpr int kRateWords = kAlgorithm.rate / 8, kRounds = kAlgorithm.rounds, kCvWords = kAlgorithm.cv_size / 8;
  Kernels kernels;
  if constexpr (kAlgorithm.runs_on_gpus()) kernels.sponges = sponge_kernel<kRateWords, kRounds>;
  if constexpr (kCvWords > 0) {
    kernels.leaves = {leaf_kernel<kRateWords, kRounds, kCvWords, NarrowLoads>,
                      leaf_kernel<kRateWords, kRounds, kCvWords, WideLoads>,
                      leaf_kernel<kRateWords, kRounds, kCvWords, WideLoads, MultiplyingLane>,
                      leaf_kernel<kRateWords, kRounds, kCvWords, UnalignedLoads>};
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

// Checks the launch's own result. cudaGetLastError could return an error that other code on this thread left.
template <class... Arguments>
void launch(void (*kernel)(Arguments...), size_t blocks, unsigned threads, cudaStream_t stream,
            Arguments... arguments) {
  void* pointers[] = {&arguments...};
  if (blocks == 0) return;
  check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), blocks, threads, pointers, 0, stream),
        "launching a kernel");
}

template <class... Arguments>
void load(void (*kernel)(Arguments...)) {
  cudaFuncAttributes unused;
  if (kernel != nullptr)
    check(cudaFuncGetAttributes(&unused, reinterpret_cast<const void*>(kernel)), "loading a kernel");
}

}  // namespace

void load_kernels() {
  load(gather_kernel);
  for (const Algorithm& algorithm : kAlgorithms) {
    const Kernels kernels = kernels_of(algorithm);
    load(kernels.sponges);
    for (const auto leaves : kernels.leaves) load(leaves);
  }
}

void launch_leaves(const Algorithm& algorithm, LeafKernel kernel, std::span<const LeafBlock> blocks, uint8_t* cvs,
                   cudaStream_t stream) {
  launch(kernels_of(algorithm).leaves.at(static_cast<size_t>(kernel.code)), blocks.size(), kernel.block_threads, stream,
         blocks.data(), reinterpret_cast<uint64_t*>(cvs));
}

void launch_sponges(const Algorithm& algorithm, std::span<const SpongeJob> jobs, cudaStream_t stream) {
  launch(kernels_of(algorithm).sponges, (jobs.size() + kSpongeThreads - 1) / kSpongeThreads, kSpongeThreads, stream,
         jobs.data(), static_cast<unsigned>(jobs.size()));
}

void launch_gather(std::span<const GatheredPiece> pieces, uint8_t* output, cudaStream_t stream) {
  launch(gather_kernel, pieces.size(), kCopyThreads, stream, pieces.data(), output);
}

}  // namespace hopsum::cuda
