// Lane types for round.h, on the compiler's vector types.
//
// Each file that includes this is compiled for its own instruction set. The unnamed namespace keeps the linker from
// swapping one file's copy of a function for another's, which the processor might not run.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/round.h"

#ifdef __AVX512VL__
#include <immintrin.h>
#elif defined(__ARM_FEATURE_SHA3)
#include <arm_neon.h>
#endif

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "lanes are loaded as little-endian words");

namespace hopsum {
namespace {

using Words2 = uint64_t __attribute__((vector_size(16)));
using Words4 = uint64_t __attribute__((vector_size(32)));
using Words8 = uint64_t __attribute__((vector_size(64)));

template <class T>
HOPSUM_INLINE T load_unaligned(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

// `Words` is uint64_t or one of the vectors above.
template <class Words>
struct Lane {
  static constexpr int kWidth = sizeof(Words) / 8;
#ifdef __AVX512VL__
  static constexpr bool kHasTernaryLogic = kWidth == 8;
#else
  static constexpr bool kHasTernaryLogic = false;
#endif

  Words words;

  HOPSUM_INLINE static Lane broadcast(uint64_t word) { return {Words{} + word}; }
  HOPSUM_INLINE static Lane load(const uint64_t* from) { return {load_unaligned<Words>(from)}; }
  HOPSUM_INLINE void store(uint64_t* to) const { __builtin_memcpy(to, &words, sizeof words); }

  HOPSUM_INLINE friend Lane operator^(Lane a, Lane b) { return {a.words ^ b.words}; }

  HOPSUM_INLINE friend Lane xor3(Lane a, Lane b, Lane c) {
#ifdef __AVX512VL__
    if constexpr (kHasTernaryLogic) return ternary<0x96>(a, b, c);
#elif defined(__ARM_FEATURE_SHA3)
    if constexpr (kWidth == 2) return {veor3q_u64(a.words, b.words, c.words)};
#endif
    return a ^ b ^ c;
  }

  HOPSUM_INLINE friend Lane chi(Lane a, Lane b, Lane c) {
#ifdef __AVX512VL__
    if constexpr (kHasTernaryLogic) return ternary<0xD2>(a, b, c);
#elif defined(__ARM_FEATURE_SHA3)
    if constexpr (kWidth == 2) return {vbcaxq_u64(a.words, c.words, b.words)};
#endif
    return {a.words ^ (~b.words & c.words)};
  }

  template <int kBits>
  HOPSUM_INLINE Lane rotl() const {
#ifdef __ARM_FEATURE_SHA3
    if constexpr (kWidth == 2) return {vxarq_u64(words, Words{}, 64 - kBits)};
#elif defined(__AVX2__) && !defined(__AVX512VL__)
    if constexpr (kWidth == 4 && kBits % 8 == 0) return rotate_bytes<kBits / 8>();
    if constexpr (kWidth == 4 && kBits == 1) return {(words + words) | (words >> 63)};
#endif
    return {(words << kBits) | (words >> (64 - kBits))};
  }

  // XORs `kCount` words, from `offset` bytes into each state's input, into the first lanes of `state`.
  template <int kCount>
  HOPSUM_INLINE static void xor_input(Lane* state, const uint8_t* const* inputs, size_t offset) {
    constexpr int kTile = kWidth < 4 ? kWidth : kWidth / 2;
    HOPSUM_UNROLL
    for (int word = 0; word + kTile <= kCount; word += kTile) xor_tile(state + word, inputs, offset + 8 * word);
    HOPSUM_UNROLL
    for (int word = kCount - kCount % kTile; word < kCount; ++word) {
      if constexpr (kWidth > 1) {
        Words column;
        HOPSUM_UNROLL
        for (int lane = 0; lane < kWidth; ++lane)
          column[lane] = load_unaligned<uint64_t>(inputs[lane] + offset + 8 * word);
        state[word].words ^= column;
      }
    }
  }

 private:
  // Wide loads and a transpose, which cost far less than gathering word by word.
  HOPSUM_INLINE static void xor_tile(Lane* state, const uint8_t* const* inputs, size_t offset) {
    if constexpr (kWidth == 1) {
      state[0].words ^= load_unaligned<uint64_t>(inputs[0] + offset);
    } else if constexpr (kWidth == 2) {
      const auto a = load_unaligned<Words2>(inputs[0] + offset), b = load_unaligned<Words2>(inputs[1] + offset);
      state[0].words ^= __builtin_shufflevector(a, b, 0, 2);
      state[1].words ^= __builtin_shufflevector(a, b, 1, 3);
    } else if constexpr (kWidth == 4) {
      const Words a = join(inputs[0] + offset, inputs[2] + offset), b = join(inputs[1] + offset, inputs[3] + offset);
      state[0].words ^= __builtin_shufflevector(a, b, 0, 4, 2, 6);
      state[1].words ^= __builtin_shufflevector(a, b, 1, 5, 3, 7);
    } else {
      const Words a = join(inputs[0] + offset, inputs[2] + offset), b = join(inputs[1] + offset, inputs[3] + offset);
      const Words c = join(inputs[4] + offset, inputs[6] + offset), d = join(inputs[5] + offset, inputs[7] + offset);
      const Words low[2] = {__builtin_shufflevector(a, b, 0, 8, 2, 10, 4, 12, 6, 14),
                            __builtin_shufflevector(a, b, 1, 9, 3, 11, 5, 13, 7, 15)};
      const Words high[2] = {__builtin_shufflevector(c, d, 0, 8, 2, 10, 4, 12, 6, 14),
                             __builtin_shufflevector(c, d, 1, 9, 3, 11, 5, 13, 7, 15)};
      HOPSUM_UNROLL
      for (int odd = 0; odd < 2; ++odd) {
        state[odd].words ^= __builtin_shufflevector(low[odd], high[odd], 0, 1, 4, 5, 8, 9, 12, 13);
        state[odd + 2].words ^= __builtin_shufflevector(low[odd], high[odd], 2, 3, 6, 7, 10, 11, 14, 15);
      }
    }
  }

  // Loads half a vector from each address.
  HOPSUM_INLINE static Words join(const uint8_t* low, const uint8_t* high) {
    if constexpr (kWidth == 4) {
      return __builtin_shufflevector(load_unaligned<Words2>(low), load_unaligned<Words2>(high), 0, 1, 2, 3);
    } else {
      return __builtin_shufflevector(load_unaligned<Words4>(low), load_unaligned<Words4>(high), 0, 1, 2, 3, 4, 5, 6, 7);
    }
  }

  template <int kBytes>
  HOPSUM_INLINE Lane rotate_bytes() const {
    using Octets = uint8_t __attribute__((vector_size(32)));
#define HOPSUM_WORD(at)                                                                                 \
  (at) + (8 - kBytes) % 8, (at) + (9 - kBytes) % 8, (at) + (10 - kBytes) % 8, (at) + (11 - kBytes) % 8, \
      (at) + (12 - kBytes) % 8, (at) + (13 - kBytes) % 8, (at) + (14 - kBytes) % 8, (at) + (15 - kBytes) % 8
    const auto octets = reinterpret_cast<Octets>(words);
    return {reinterpret_cast<Words>(
        __builtin_shufflevector(octets, octets, HOPSUM_WORD(0), HOPSUM_WORD(8), HOPSUM_WORD(16), HOPSUM_WORD(24)))};
#undef HOPSUM_WORD
  }

#ifdef __AVX512VL__
  template <int kTable>
  HOPSUM_INLINE static Lane ternary(Lane a, Lane b, Lane c) {
    return {Words(_mm512_ternarylogic_epi64(__m512i(a.words), __m512i(b.words), __m512i(c.words), kTable))};
  }
#endif
};

}  // namespace
}  // namespace hopsum
