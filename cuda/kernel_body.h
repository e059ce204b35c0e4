// What one GPU thread does. It also compiles as plain C++, so that the tests run it on the host.
#pragma once

#include <cstddef>

#include "core/leaf.h"
#include "core/sponge_job.h"

namespace hopsum::cuda {

#ifdef __CUDACC__
// The compiler must not see these as constants, or it would turn multiplications by them back into shifts.
static __constant__ uint32_t powers_of_two[32] = {
    1U << 0,  1U << 1,  1U << 2,  1U << 3,  1U << 4,  1U << 5,  1U << 6,  1U << 7,  1U << 8,  1U << 9,  1U << 10,
    1U << 11, 1U << 12, 1U << 13, 1U << 14, 1U << 15, 1U << 16, 1U << 17, 1U << 18, 1U << 19, 1U << 20, 1U << 21,
    1U << 22, 1U << 23, 1U << 24, 1U << 25, 1U << 26, 1U << 27, 1U << 28, 1U << 29, 1U << 30, 1U << 31};
#endif

HOPSUM_INLINE uint32_t power_of_two(int exponent) {
#ifdef __CUDA_ARCH__
  return powers_of_two[exponent];
#else
  return uint32_t{1} << exponent;
#endif
}

// A lane, split into the two 32-bit registers that hold it. Otherwise nvcc misses a tenth of the three-input logic.
//
// Logic and shifts share one hardware unit, while the integer multiplier is idle. So for rotations by
// `kLeastMultiplied` bits or more, one half of the result is computed by multiplying.
template <int kLeastMultiplied = 64>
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
    if constexpr (kBits < kLeastMultiplied) {
      return {funnel<kBits % 32>(upper, lower), funnel<kBits % 32>(lower, upper)};
    } else {
      constexpr int kShift = kBits % 32;
      return {lower * power_of_two(kShift) + high_product(upper, power_of_two(kShift)), funnel<kShift>(lower, upper)};
    }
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

  HOPSUM_INLINE static uint32_t high_product(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
    return __umulhi(a, b);
#else
    return uint64_t{a} * b >> 32;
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

// From an address that is a multiple of 16.
HOPSUM_INLINE void load_two_words(const uint64_t* from, uint64_t* to) {
#ifdef __CUDA_ARCH__
  const ulonglong2 both = __ldg(reinterpret_cast<const ulonglong2*>(from));
  to[0] = both.x;
  to[1] = both.y;
#else
  __builtin_memcpy(to, from, 16);
#endif
}

// The input of a sponge. `Loader` is one of the three ways below to load its next words.
template <class Loader>
struct Input : Loader {
  template <int kCount, class Lane>
  HOPSUM_INLINE void xor_words(Lane (&state)[25]) {
    uint64_t words[kCount];
    Loader::template load<kCount>(words);
    HOPSUM_UNROLL
    for (int word = 0; word < kCount; ++word) state[word] = state[word] ^ Lane::broadcast(words[word]);
    this->bytes += 8 * kCount;
  }
};

// For input that is aligned to 8 bytes.
struct NarrowLoads {
  const uint8_t* bytes;

  template <int kCount>
  HOPSUM_INLINE void load(uint64_t* words) const {
    HOPSUM_UNROLL
    for (int word = 0; word < kCount; ++word) words[word] = load_word(reinterpret_cast<const uint64_t*>(bytes) + word);
  }
};

// Like NarrowLoads, with 16-byte loads. A block has an odd number of words, so every other block starts with an 8-byte
// load.
struct WideLoads {
  const uint8_t* bytes;

  template <int kCount>
  HOPSUM_INLINE void load(uint64_t* words) const {
    reinterpret_cast<uintptr_t>(bytes) % 16 == 0 ? load_after<0, kCount>(words) : load_after<1, kCount>(words);
  }

  template <int kLone, int kCount>
  HOPSUM_INLINE void load_after(uint64_t* words) const {
    const auto* from = reinterpret_cast<const uint64_t*>(bytes);
    if constexpr (kLone == 1) words[0] = load_word(from);
    HOPSUM_UNROLL
    for (int word = kLone; word + 1 < kCount; word += 2) load_two_words(from + word, words + word);
    if constexpr ((kCount - kLone) % 2 == 1) words[kCount - 1] = load_word(from + kCount - 1);
  }
};

// A GPU loads only aligned words. This starts at the word that holds the first byte, and reads nothing past the last.
struct UnalignedLoads {
  const uint8_t* bytes;

  template <int kCount>
  HOPSUM_INLINE void load(uint64_t* words) const {
    const int skipped = static_cast<int>(reinterpret_cast<uintptr_t>(bytes) % 8), shift = 8 * skipped;
    uint64_t aligned[kCount + 1];
    NarrowLoads{bytes - skipped}.load<kCount>(aligned);
    aligned[kCount] = 0;
    HOPSUM_UNROLL
    for (int byte = 0; byte < 7; ++byte) {
      if (byte < skipped) aligned[kCount] |= uint64_t{bytes[8 * kCount - skipped + byte]} << (8 * byte);
    }
    HOPSUM_UNROLL
    for (int word = 0; word < kCount; ++word)
      words[word] = aligned[word] >> shift | (aligned[word + 1] << 1) << (63 - shift);
  }
};

template <int kRateWords, int kRounds, int kCvWords, class Loader, class Lane = SplitLane<>>
HOPSUM_INLINE void hash_one_leaf(const uint8_t* leaf, uint64_t* cv) {
  Lane state[25];
  Input<Loader> input{{leaf}};
  keccak::hash_leaf<kRateWords>(state, input, kRounds);
  HOPSUM_UNROLL
  for (int word = 0; word < kCvWords; ++word) cv[word] = state[word].word();
}

// The eight bytes at `offset` of the job's input followed by its domain byte.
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
  SplitLane<> state[25] = {};
  // One loop both absorbs and squeezes, so that a warp's threads run the permutation together whatever their phase.
  for (uint32_t offset = 0, written = 0; written < job.output_size; offset += kRate) {
    if (offset + kRate <= job.head_size) {
      Input<UnalignedLoads>{{job.head + offset}}.xor_words<kRateWords>(state);
    } else if (offset >= job.head_size && offset + kRate <= size) {
      Input<UnalignedLoads>{{job.tail + (offset - job.head_size)}}.xor_words<kRateWords>(state);
    } else if (offset <= size) {
      HOPSUM_UNROLL
      for (int word = 0; word < kRateWords; ++word) {
        state[word] = state[word] ^ SplitLane<>::broadcast(gather_word(job, offset + 8 * word));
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
