// Builds a kernel's functions from a lane type. Included once for each instruction set.
#pragma once

#include "core/kernel.h"
#include "core/koala_round.h"
#include "core/lanes.h"
#include "core/leaf.h"
#include "core/prefetch.h"

namespace hopsum {
namespace {

template <class L>
struct LaneCode {
  struct Input {
    const uint8_t* const* inputs;
    ptrdiff_t ahead = kPrefetchDistance;
    size_t offset = 0;

    template <int kCount>
    HOPSUM_INLINE void xor_words(L (&state)[25]) {
      if constexpr (L::kWidth > 1) prefetch_blocks<L::kWidth, kCount>(inputs, offset + ahead);
      L::template xor_input<kCount>(state, inputs, offset);
      offset += 8 * kCount;
    }
  };

  HOPSUM_INLINE static void load(L (&state)[25], const uint64_t* states) {
    HOPSUM_UNROLL
    for (int word = 0; word < 25; ++word) state[word] = L::load(states + word * L::kWidth);
  }

  template <int kCount = 25>
  HOPSUM_INLINE static void store(const L (&state)[25], uint64_t* states) {
    HOPSUM_UNROLL
    for (int word = 0; word < kCount; ++word) state[word].store(states + word * L::kWidth);
  }

  static void permute(uint64_t* states, int rounds) {
    static constexpr keccak::RoundConstants kConstants = keccak::round_constants();
    L state[25];
    if (rounds % 2 == 0) {
      load(state, states);
    } else {
      L before[25];
      load(before, states);
      keccak::round(before, state, kConstants.of[keccak::kMaxRounds - rounds]);
    }
    keccak::permute(state, rounds - rounds % 2);
    store(state, states);
  }

  template <int kRateWords>
  static void absorb_at_rate(uint64_t* states, int rounds, const uint8_t* const* inputs, size_t blocks,
                             ptrdiff_t ahead) {
    L state[25];
    load(state, states);
    for (Input input{inputs, ahead}; blocks > 0; --blocks) {
      input.template xor_words<kRateWords>(state);
      keccak::permute(state, rounds);
    }
    store(state, states);
  }

  template <int kRateWords>
  static void hash_leaves_at_rate(uint64_t* states, int rounds, const uint8_t* const* inputs) {
    L state[25];
    Input input{inputs};
    keccak::hash_leaf<kRateWords>(state, input, rounds);
    store<8>(state, states);
  }

  static void absorb(uint64_t* states, size_t rate, int rounds, const uint8_t* const* inputs, size_t blocks,
                     ptrdiff_t ahead) {
    (rate == 168 ? absorb_at_rate<21> : absorb_at_rate<17>)(states, rounds, inputs, blocks, ahead);
  }

  static void hash_leaves(uint64_t* states, size_t rate, int rounds, const uint8_t* const* inputs) {
    (rate == 168 ? hash_leaves_at_rate<21> : hash_leaves_at_rate<17>)(states, rounds, inputs);
  }
};

template <class L>
constexpr LaneFunctions kLaneFunctions{L::kWidth, LaneCode<L>::permute, LaneCode<L>::absorb, LaneCode<L>::hash_leaves};

template <class Single, class Wide>
constexpr CpuKernel make_kernel(const char* name, const checksums::Code& checksums = checksums::kScalar) {
  return {
      name, kLaneFunctions<Single>, kLaneFunctions<Wide>, {Wide::kWidth, koala::feed_forward_sliced<Wide>}, &checksums};
}

}  // namespace
}  // namespace hopsum
