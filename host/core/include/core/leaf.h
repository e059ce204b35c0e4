// The sponge over one whole leaf, shared by the CPU and CUDA kernels.
#pragma once

#include "core/round.h"

namespace hopsum::keccak {

inline constexpr int kLeafWords = 1024;
inline constexpr uint8_t kSingleNodeDomain = 0x07;
inline constexpr uint8_t kLeafDomain = 0x0B;
inline constexpr uint8_t kFinalNodeDomain = 0x06;
inline constexpr uint64_t kLastPaddingBit = uint64_t{0x80} << 56;

// Afterwards, the chaining value is at the front of `state`.
// `input.xor_words<N>(state)` XORs the leaf's next N words into the first N lanes.
template <int kRateWords, class Lane, class Input>
HOPSUM_INLINE void hash_leaf(Lane (&state)[25], Input& input, int rounds) {
  constexpr int kWholeBlocks = kLeafWords / kRateWords;
  constexpr int kLastWords = kLeafWords % kRateWords;
  HOPSUM_UNROLL
  for (Lane& lane : state) lane = Lane::broadcast(0);
  // One loop for all blocks keeps one copy of the permutation in the instruction cache.
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (int block = 0; block <= kWholeBlocks; ++block) {
    if (block < kWholeBlocks) {
      input.template xor_words<kRateWords>(state);
    } else {
      input.template xor_words<kLastWords>(state);
      state[kLastWords] = state[kLastWords] ^ Lane::broadcast(kLeafDomain);
      state[kRateWords - 1] = state[kRateWords - 1] ^ Lane::broadcast(kLastPaddingBit);
    }
    permute(state, rounds);
  }
}

}  // namespace hopsum::keccak
