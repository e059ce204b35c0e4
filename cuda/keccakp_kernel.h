#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>

#include "core/sponge_job.h"
#include "hopsum/algorithm.h"

namespace hopsum::cuda {

inline constexpr unsigned kMaxBlockThreads = 256;

// One way to run the leaf kernel. All give the same result, and which is fastest depends on the GPU.
struct LeafKernel {
  enum class Code {
    kNarrowLoads,  // these three need leaves that are aligned to 8 bytes
    kWideLoads,
    kWideLoadsAndMultiplier,
    kAnyAlignment,
  };

  Code code = Code::kNarrowLoads;
  unsigned block_threads = 64;
};

// The consecutive leaves that one thread block hashes. With a table of these, one launch serves any number of segments.
struct LeafBlock {
  const uint8_t* leaves;
  uint32_t count, first_cv;
};

// Adds the blocks for `count` leaves, whose chaining values go to the output from index `first_cv` on.
inline void append_blocks(std::vector<LeafBlock>& blocks, LeafKernel kernel, const uint8_t* leaves, uint32_t count,
                          uint32_t first_cv) {
  for (uint32_t leaf = 0; leaf < count; leaf += kernel.block_threads)
    blocks.push_back({leaves + leaf * kChunkSize, std::min(kernel.block_threads, count - leaf), first_cv + leaf});
}

struct GatheredPiece {
  const uint8_t* bytes;
  uint32_t size, offset;  // in the output
};

// Loads every kernel onto the current device. Otherwise CUDA loads each at its first launch, and that waits for all
// other work on the device.
void load_kernels();

// The tables that these functions take must be in the device's memory.

// One thread for each leaf.
void launch_leaves(const Algorithm& algorithm, LeafKernel kernel, std::span<const LeafBlock> blocks, uint8_t* cvs,
                   cudaStream_t stream);

// One thread for each job.
void launch_sponges(const Algorithm& algorithm, std::span<const SpongeJob> jobs, cudaStream_t stream);

// One block for each piece, so that many small ones cross the bus in one copy.
void launch_gather(std::span<const GatheredPiece> pieces, uint8_t* output, cudaStream_t stream);

}  // namespace hopsum::cuda
