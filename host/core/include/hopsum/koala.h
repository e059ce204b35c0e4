// Koala: a keyed function, from the Kirby construction and the 257-bit permutation Koala-P (IACR ePrint 2024/1249).
//
// EXPERIMENTAL. Koala is new, and is no collision-resistant hash: nothing is claimed once the key is known.
// The round constants are those of the authors' code and vectors, which differ from a literal reading of the paper.
#pragma once

#include <array>
#include <span>

#include "hopsum/hasher.h"

namespace hopsum::koala {

// 257 bits. Bit i is bit i % 8 of byte i / 8, so the last byte is 0 or 1.
using State = std::array<uint8_t, 33>;

inline constexpr size_t kKeySize = 32;
inline constexpr size_t kTagSize = 32;

// Koala-P, or its first `rounds` rounds.
State permute(const State& state, int rounds = 8);

// Makes the initial string from a 32-byte key, followed by a zero bit.
State initial_string(ByteView key);

// Makes the initial string from a key of 16 to 30 bytes, an identifier, and the length of the identifier's field. The
// key and the identifier must fit in 249 bits. This layout is hopsum's reading of the paper, and the authors' vectors
// do not cover it. The identifier is zero-extended, so "a" and "a\0" are the same.
State initial_string(ByteView key, ByteView identifier);

// The function as its authors define it, on one or more 64-bit blocks.
State prf(const State& initial, std::span<const uint64_t> blocks);

// The function on a byte string, padded with 0x01 and then zeros to a whole block. Wipes itself when destroyed.
class Prf {
 public:
  explicit Prf(const State& initial);
  Prf(const Prf&) = default;
  Prf& operator=(const Prf&) = default;
  ~Prf();

  void absorb(ByteView data);
  std::array<uint8_t, kTagSize> tag() const;  // of what has been absorbed so far

 private:
  std::array<uint64_t, 5> state_{};
  uint64_t block_ = 0;
  int block_size_ = 0;
};

// The tags of many short inputs, one after another. Bit-sliced, and far faster than a Prf for each.
Bytes tag_batch(const State& initial, std::span<const ByteView> inputs, const CpuKernel& kernel = best_cpu_kernel());

// Fills `output` with keystream, from its 32-byte block number `first_block` on. Never use a nonce twice.
// Keystream blocks are values of the PRF, so give tags and keystream different identifiers.
void keystream(const State& initial, std::span<const uint64_t> nonce, MutableBytes output, uint64_t first_block = 0);

}  // namespace hopsum::koala
