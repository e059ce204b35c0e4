#pragma once

#include "core/kernel.h"
#include "hopsum/algorithm.h"

namespace hopsum {

// The input of one final node, kept until it is whole so that several can be run on SIMD lanes.
class GatheredTree {
 public:
  static constexpr uint64_t kMaxSize = uint64_t{256} << 30;  // a sponge job's sizes have 32 bits

  // Of a message of more than one chunk.
  GatheredTree(const Algorithm& algorithm, uint64_t size, uint8_t* digest)
      : node_size_(2 * kChunkSize + size / kChunkSize * algorithm.cv_size), digest_(digest) {}

  // The first chunk, then the chaining values of the whole leaves, then the tail.
  void add_bytes(ByteView bytes);
  void add_chaining_values(ByteView cvs) { node_.insert(node_.end(), cvs.begin(), cvs.end()); }

  // Writes each one's digest.
  static void finish_side_by_side(const CpuKernel& kernel, const Parameters& parameters, std::span<GatheredTree> trees);

 private:
  size_t node_size_;
  uint8_t* digest_;
  Bytes node_, tail_;
};

}  // namespace hopsum
