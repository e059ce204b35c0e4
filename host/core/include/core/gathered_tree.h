#pragma once

#include "core/kernel.h"
#include "hopsum/algorithm.h"

namespace hopsum {

// Collects the whole input of one final node, so that several final nodes can be hashed together on SIMD lanes.
class GatheredTree {
 public:
  static constexpr uint64_t kMaxSize = uint64_t{256} << 30;  // a sponge job's sizes have 32 bits

  // The message must be longer than one chunk.
  GatheredTree(const Algorithm& algorithm, uint64_t size, uint8_t* digest)
      : node_size_(2 * kChunkSize + size / kChunkSize * algorithm.cv_size), digest_(digest) {}

  // Add the first chunk, then the chaining values of the whole leaves, and then the tail.
  void add_bytes(ByteView bytes);
  void add_chaining_values(ByteView cvs) { node_.insert(node_.end(), cvs.begin(), cvs.end()); }

  // Writes each tree's digest.
  static void finish_side_by_side(const CpuKernel& kernel, const Parameters& parameters, std::span<GatheredTree> trees);

 private:
  size_t node_size_;
  uint8_t* digest_;
  Bytes node_, tail_;
};

}  // namespace hopsum
