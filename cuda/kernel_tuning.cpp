#include "kernel_tuning.h"

#include "mirror.h"

namespace hopsum::cuda {
namespace {

using Code = LeafKernel::Code;

// About as many threads as a multiprocessor holds at once, and a multiple of each block size.
constexpr uint32_t kLeavesPerMultiprocessor = 2 * kMaxBlockThreads;

// In so short a trial, a smaller gain may be chance. A tie goes to the plainest kernel and the smallest block.
constexpr float kClearGain = 0.03F;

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
  std::vector<LeafKernel> kernels;
  for (const Code code : {Code::kNarrowLoads, Code::kWideLoads, Code::kWideLoadsAndMultiplier}) {
    for (const unsigned threads : {64U, 128U, kMaxBlockThreads}) kernels.push_back({code, threads});
  }
  // Each kernel's time is the better of two. The second round runs backwards, since an idle GPU takes time to speed up.
  Trial trial;
  std::vector<float> times(kernels.size());
  for (size_t index = 0; index < kernels.size(); ++index) times[index] = trial.milliseconds_of(kernels[index]);
  for (size_t index = kernels.size(); index-- > 0;)
    times[index] = std::min(times[index], trial.milliseconds_of(kernels[index]));
  const float good_enough = std::ranges::min(times) * (1 + kClearGain);
  return kernels[std::ranges::find_if(times, [&](float time) { return time <= good_enough; }) - times.begin()];
}

std::string describe(LeafKernel kernel) {
  return std::string(kernel.code == Code::kNarrowLoads ? "8" : "16") + "-byte loads, " +
         (kernel.code == Code::kWideLoadsAndMultiplier ? "rotation on the multiplier, " : "") +
         std::to_string(kernel.block_threads) + " threads a block";
}

}  // namespace hopsum::cuda
