#include "kernel_tuning.h"

#include <limits>

#include "mirror.h"

namespace hopsum::cuda {
namespace {

using Code = LeafKernel::Code;

// About as many threads as a multiprocessor holds at once, and a multiple of each block size.
constexpr uint32_t kLeavesPerMultiprocessor = 2 * kMaxBlockThreads;

// Other programs may be using the GPU, so each gets the best of its turns.
constexpr int kTurns = 2;

// The multiprocessors all hash the same leaves, so that a trial needs little memory.
class Trial {
 public:
  Trial() {
    int ordinal = 0;
    check(cudaGetDevice(&ordinal), "asking for the current GPU");
    check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, ordinal),
          "counting multiprocessors");
  }

  float milliseconds_of(LeafKernel kernel) {
    std::vector<LeafBlock> own, blocks;
    append_blocks(own, kernel, leaves_.get(), kLeavesPerMultiprocessor, 0);
    for (const LeafBlock& block : own) blocks.insert(blocks.end(), multiprocessors_, block);
    const std::span<const LeafBlock> table = table_.send<LeafBlock>(blocks, stream_.get());
    check(cudaEventRecord(start_.get(), stream_.get()), "recording an event");
    launch_leaves(kKt128, kernel, table, cvs_.get(), stream_.get());
    check(cudaEventRecord(end_.get(), stream_.get()), "recording an event");
    check(cudaEventSynchronize(end_.get()), "timing a kernel");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), end_.get()), "timing a kernel");
    return milliseconds;
  }

 private:
  int multiprocessors_ = 0;
  Stream stream_ = make_stream();
  Event start_ = make_event(cudaEventDefault), end_ = make_event(cudaEventBlockingSync);
  DeviceMemory leaves_ = allocate_on_device(kLeavesPerMultiprocessor * kChunkSize);
  DeviceMemory cvs_ = allocate_on_device(size_t{kLeavesPerMultiprocessor} * kKt128.cv_size);
  Mirror table_;
};

}  // namespace

LeafKernel fastest_leaf_kernel() {
  Trial trial;
  LeafKernel fastest;
  float least = std::numeric_limits<float>::max();
  for (int turn = 0; turn < kTurns; ++turn) {
    for (const Code code : {Code::kNarrowLoads, Code::kWideLoads, Code::kWideLoadsAndMultiplier}) {
      for (const unsigned threads : {64U, 128U, kMaxBlockThreads}) {
        const float milliseconds = trial.milliseconds_of({code, threads});
        if (milliseconds < least) fastest = {code, threads};
        least = std::min(least, milliseconds);
      }
    }
  }
  return fastest;
}

std::string describe(LeafKernel kernel) {
  return std::string(kernel.code == Code::kNarrowLoads ? "8" : "16") + "-byte loads, " +
         (kernel.code == Code::kWideLoadsAndMultiplier ? "rotation on the multiplier, " : "") +
         std::to_string(kernel.block_threads) + " threads a block";
}

}  // namespace hopsum::cuda
