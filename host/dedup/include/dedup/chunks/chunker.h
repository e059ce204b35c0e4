// Content-defined chunks: FastCDC (Xia et al., USENIX ATC 2016), with the parameters in docs/formats.md.
//
// The gear hash at a place depends only on the 32 bytes before it. So any thread can find the places where a chunk
// could end, in any order, and only choosing among them is serial.
#pragma once

#include <span>
#include <vector>

#include "hopsum/hasher.h"

namespace hopsum::dedup {

class Chunker {
 public:
  static constexpr size_t kWindow = 32;

  struct Boundary {
    uint64_t end;  // of the window
    bool is_strict;
  };

  // Throws unless `average` is a power of two from 256 bytes to 4 MiB.
  explicit Chunker(size_t average, const CpuKernel& kernel = best_cpu_kernel());

  size_t max_size() const { return 4 * average_; }

  // Appends, in order, those whose windows lie whole in `data`, which starts at `offset`.
  void find_boundaries(ByteView data, uint64_t offset, std::vector<Boundary>& found) const;

  // Where the chunk from `start` ends, given all boundaries up to `known`; 0 if that depends on what comes later.
  uint64_t chunk_end(uint64_t start, std::span<const Boundary> boundaries, uint64_t known, bool is_end_of_input) const;

 private:
  size_t average_;
  bool has_sieve_;
  uint32_t loose_limit_, strict_limit_;
};

}  // namespace hopsum::dedup
