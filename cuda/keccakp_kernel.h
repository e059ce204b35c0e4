#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>

#include "core/sponge_job.h"
#include "hopsum/algorithm.h"

namespace hopsum::cuda {

// Small blocks spread a few thousand leaves over all the multiprocessors.
inline constexpr unsigned kBlockThreads = 64;

// The neighbouring leaves of one block of threads. With a table of these, one launch serves any number of segments.
struct LeafBlock {
  const uint8_t* leaves;
  uint32_t count, first_cv;
};

// The blocks of `count` leaves whose chaining values start at number `first_cv`.
inline void append_blocks(std::vector<LeafBlock>& blocks, const uint8_t* leaves, uint32_t count, uint32_t first_cv) {
  for (uint32_t leaf = 0; leaf < count; leaf += kBlockThreads)
    blocks.push_back({leaves + leaf * kChunkSize, std::min(kBlockThreads, count - leaf), first_cv + leaf});
}

struct GatheredPiece {
  const uint8_t* bytes;
  uint32_t size, offset;  // in the output
};

// The tables are in the device's memory.

// One thread for each leaf. Unless they are aligned to 8 bytes, kOverread bytes after each must be readable.
void launch_leaves(const Algorithm& algorithm, std::span<const LeafBlock> blocks, bool are_aligned, uint8_t* cvs,
                   cudaStream_t stream);

// One thread for each job. kOverread bytes after each job's head and tail must be readable.
void launch_sponges(const Algorithm& algorithm, std::span<const SpongeJob> jobs, cudaStream_t stream);

// One block for each piece, so that many small ones cross the bus in one copy.
void launch_gather(std::span<const GatheredPiece> pieces, uint8_t* output, cudaStream_t stream);

}  // namespace hopsum::cuda
