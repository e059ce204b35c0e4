#pragma once

#include <optional>

#include "hopsum/algorithm.h"
#include "hopsum/bytes.h"
#include "hopsum/error.h"
#include "hopsum/keccak.h"

namespace hopsum {

struct CpuKernel;

// The fastest instruction set that this processor runs.
const CpuKernel& best_cpu_kernel();

// Hashes one message on the calling thread, with any function but Koala.
//
// Call absorb any number of times, then finish once, then squeeze any number of times; another order throws.
// A copy carries on from the same point. One object is for one thread at a time.
class Hasher {
 public:
  explicit Hasher(const Algorithm& algorithm = kKt128, const CpuKernel& kernel = best_cpu_kernel());

  void absorb(ByteView data);

  // Gives each hasher its data. They must all have one algorithm. If that has no tree, they share the SIMD lanes.
  static void absorb_side_by_side(std::span<Hasher* const> hashers, std::span<const ByteView> data);

  // As if `count` zero bytes were absorbed. In a tree, whole leaves of zeros are not hashed.
  void absorb_zeros(uint64_t count);

  // As if the whole leaves with these chaining values were absorbed. size() must be a non-zero multiple of 8192.
  void absorb_chaining_values(ByteView cvs);

  // Ends the message. Only a tree takes a customization, and only TurboSHAKE a domain.
  void finish(ByteView customization = {}, std::optional<uint8_t> domain = {});

  // Absorbs `last` and ends the message, without the copy that absorb makes of an unfinished group of leaves.
  void finish_with(ByteView last, ByteView customization = {}, std::optional<uint8_t> domain = {});

  // Ends a tree's message with a tail of 1 to 8191 bytes, given only the chaining value of the tail's leaf. That leaf
  // also holds the start of the customization. size() must be a non-zero multiple of 8192.
  void finish_with_tail_cv(ByteView cv, size_t tail_size, ByteView customization = {});

  // Writes the next bytes of the output, which is endless unless the function has a fixed length. An empty `output`
  // throws.
  void squeeze(MutableBytes output);

  // Wipes the state, and starts a new message.
  void reset();

  const Algorithm& algorithm() const { return algorithm_; }
  uint64_t size() const { return size_; }  // of the message so far

 private:
  void count_input(uint64_t bytes);
  ByteView absorb_groups(ByteView data);
  void fold_pending();
  void fold_chunks(ByteView head, ByteView tail);
  void fold_group(ByteView head, ByteView tail, size_t offset, size_t count);
  void absorb_into_node(ByteView data);
  void close_tree();
  void pad_node(uint8_t domain);
  void squeeze_node(MutableBytes output);
  void absorb_serially(ByteView data);
  void finish_serially(std::optional<uint8_t> domain);
  uint8_t* partial_block();

  Algorithm algorithm_;
  const CpuKernel* kernel_;
  KeccakState node_{};        // the final node, or the only state
  size_t node_position_ = 0;  // within its block
  Bytes pending_;             // chunks that wait until there are enough to fill the SIMD lanes
  uint64_t chunks_ = 0;       // how many have been absorbed into the node
  uint64_t size_ = 0;
  bool finished_ = false;
  std::vector<Hasher> members_;  // of several functions
};

// The digest of one message, on the calling thread.
Bytes hash(ByteView message, const Parameters& parameters = {});

// The digests of many messages, one after another, on the calling thread. The messages share SIMD lanes.
Bytes hash_batch(std::span<const ByteView> messages, const Parameters& parameters = {});

// The chaining values of whole leaves, one after another.
Bytes hash_leaves(ByteView leaves, const Algorithm& algorithm = kKt128);

}  // namespace hopsum
