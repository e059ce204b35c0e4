#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace hopsum {

namespace checksums {
struct Code;
extern const Code kScalar, kNeon, kAvx2, kAvx512;
}  // namespace checksums

inline constexpr size_t kMaxLanes = 8;
inline constexpr ptrdiff_t kPrefetchDistance = 672;

// Keccak over `lanes` states at once. Word w of state s is states[w * lanes + s].
struct LaneFunctions {
  size_t lanes;
  void (*permute)(uint64_t* states, int rounds);
  // XORs a block of each input into its state and permutes, `blocks` times. The rate is 168 or 136 bytes.
  // It prefetches what lies `ahead` bytes past each block, which need not be readable.
  void (*absorb)(uint64_t* states, size_t rate, int rounds, const uint8_t* const* inputs, size_t blocks,
                 ptrdiff_t ahead);
  // Hashes a whole leaf from each input, and stores the first eight words of each state.
  void (*hash_leaves)(uint64_t* states, size_t rate, int rounds, const uint8_t* const* inputs);
};

// Koala on 64 * `words` bit-sliced states. Bit i of all states is the `words` words from states[i * words].
struct KoalaFunctions {
  size_t words;
  void (*feed_forward)(uint64_t* states);
};

// The code compiled for one instruction set. It knows nothing of the tree.
struct CpuKernel {
  const char* name;
  LaneFunctions single;  // the fastest way to run one state
  LaneFunctions wide;    // the fastest way to run many
  KoalaFunctions koala;
  const checksums::Code* checksums;
};

// The kernels that this processor can run, fastest first.
std::span<const CpuKernel* const> cpu_kernels();

}  // namespace hopsum
