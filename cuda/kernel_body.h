// What one GPU thread does. It also compiles as plain C++, so that the tests run it on the host.
#pragma once

#include <cstddef>

#include "core/leaf.h"
#include "core/sponge_job.h"

namespace hopsum::cuda {

// A lane as the two 32-bit registers that hold it. Left to itself, nvcc misses a tenth of the three-input logic.
struct SplitLane {
  static constexpr bool kHasTernaryLogic = true;

  uint32_t low, high;

  HOPSUM_INLINE static SplitLane broadcast(uint64_t word) {
    return {static_cast<uint32_t>(word), static_cast<uint32_t>(word >> 32)};
  }
  HOPSUM_INLINE uint64_t word() const { return uint64_t{high} << 32 | low; }

  HOPSUM_INLINE friend SplitLane operator^(SplitLane a, SplitLane b) { return {a.low ^ b.low, a.high ^ b.high}; }
  HOPSUM_INLINE friend SplitLane xor3(SplitLane a, SplitLane b, SplitLane c) {
    return {xor3_half(a.low, b.low, c.low), xor3_half(a.high, b.high, c.high)};
  }
  HOPSUM_INLINE friend SplitLane chi(SplitLane a, SplitLane b, SplitLane c) {
    return {chi_half(a.low, b.low, c.low), chi_half(a.high, b.high, c.high)};
  }

  template <int kBits>
  HOPSUM_INLINE SplitLane rotl() const {
    static_assert(kBits % 32 != 0);
    const uint32_t upper = kBits < 32 ? high : low, lower = kBits < 32 ? low : high;
    return {funnel<kBits % 32>(upper, lower), funnel<kBits % 32>(lower, upper)};
  }

 private:
  HOPSUM_INLINE static uint32_t xor3_half(uint32_t a, uint32_t b, uint32_t c) {
#ifdef __CUDA_ARCH__
    asm("lop3.b32 %0, %1, %2, %3, 0x96;" : "=r"(a) : "r"(a), "r"(b), "r"(c));
    return a;
#else
    return a ^ b ^ c;
#endif
  }

  HOPSUM_INLINE static uint32_t chi_half(uint32_t a, uint32_t b, uint32_t c) {
#ifdef __CUDA_ARCH__
    asm("lop3.b32 %0, %1, %2, %3, 0xD2;" : "=r"(a) : "r"(a), "r"(b), "r"(c));
    return a;
#else
    return a ^ (~b & c);
#endif
  }

  // The upper half of upper:lower, shifted left.
  template <int kBits>
  HOPSUM_INLINE static uint32_t funnel(uint32_t lower, uint32_t upper) {
#ifdef __CUDA_ARCH__
    return __funnelshift_l(lower, upper, kBits);
#else
    return upper << kBits | lower >> (32 - kBits);
#endif
  }
};

HOPSUM_INLINE uint64_t load_word(const uint64_t* from) {
#ifdef __CUDA_ARCH__
  return __ldg(from);
#else
  uint64_t word = 0;
  __builtin_memcpy(&word, from, sizeof word);
  return word;
#endif
}

struct AlignedInput {
  const uint64_t* next;

  HOPSUM_INLINE explicit AlignedInput(const uint8_t* bytes) : next(reinterpret_cast<const uint64_t*>(bytes)) {}

  template <int kCount>
  HOPSUM_INLINE void xor_words(SplitLane (&state)[25]) {
    HOPSUM_UNROLL
    for (int word = 0; word < kCount; ++word) state[word] = state[word] ^ SplitLane::broadcast(load_word(next + word));
    next += kCount;
  }
};

// A GPU loads only aligned words. This reads from the word that holds the first byte to at most 8 bytes past the last.
struct UnalignedInput {
  int shift;
  const uint64_t* next;

  HOPSUM_INLINE explicit UnalignedInput(const uint8_t* bytes)
      : shift(8 * static_cast<int>(reinterpret_cast<uintptr_t>(bytes) % 8)),
        next(reinterpret_cast<const uint64_t*>(bytes - shift / 8)) {}

  template <int kCount>
  HOPSUM_INLINE void xor_words(SplitLane (&state)[25]) {
    uint64_t lower = load_word(next);
    HOPSUM_UNROLL
    for (int word = 0; word < kCount; ++word) {
      const uint64_t upper = load_word(next + word + 1);
      state[word] = state[word] ^ SplitLane::broadcast(lower >> shift | (upper << 1) << (63 - shift));
      lower = upper;
    }
    next += kCount;
  }
};

inline constexpr size_t kOverread = 8;

template <int kRateWords, int kRounds, int kCvWords, class Input>
HOPSUM_INLINE void hash_one_leaf(const uint8_t* leaf, uint64_t* cv) {
  SplitLane state[25];
  Input input(leaf);
  keccak::hash_leaf<kRateWords>(state, input, kRounds);
  HOPSUM_UNROLL
  for (int word = 0; word < kCvWords; ++word) cv[word] = state[word].word();
}

// The eight bytes at `offset` of the job's input and its domain byte.
HOPSUM_INLINE uint64_t gather_word(const SpongeJob& job, uint32_t offset) {
  const uint32_t size = job.head_size + job.tail_size;
  uint64_t word = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (uint32_t at = offset; at < offset + 8 && at <= size; ++at) {
    const uint8_t byte = at < job.head_size ? job.head[at] : at < size ? job.tail[at - job.head_size] : job.domain;
    word |= uint64_t{byte} << (8 * (at - offset));
  }
  return word;
}

template <int kRateWords, int kRounds>
HOPSUM_INLINE void run_one_sponge(const SpongeJob& job) {
  constexpr uint32_t kRate = 8 * kRateWords;
  const uint32_t size = job.head_size + job.tail_size;
  SplitLane state[25] = {};
  // One loop absorbs and squeezes, so that the threads of a warp share the permutation wherever each has got to.
  for (uint32_t offset = 0, written = 0; written < job.output_size; offset += kRate) {
    if (offset + kRate <= job.head_size) {
      UnalignedInput(job.head + offset).xor_words<kRateWords>(state);
    } else if (offset >= job.head_size && offset + kRate <= size) {
      UnalignedInput(job.tail + (offset - job.head_size)).xor_words<kRateWords>(state);
    } else if (offset <= size) {
      HOPSUM_UNROLL
      for (int word = 0; word < kRateWords; ++word) {
        state[word] = state[word] ^ SplitLane::broadcast(gather_word(job, offset + 8 * word));
      }
      if (offset + kRate > size) state[kRateWords - 1].high ^= 0x80000000;
    }
    keccak::permute(state, kRounds);
    if (offset + kRate <= size) continue;
    HOPSUM_UNROLL
    for (int word = 0; word < kRateWords; ++word) {
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
      for (int bit = 0; bit < 64 && written < job.output_size; bit += 8)
        job.output[written++] = state[word].word() >> bit;
    }
  }
}

}  // namespace hopsum::cuda
