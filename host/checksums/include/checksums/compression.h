// The compression functions, each written once over a lane type. Included once for each instruction set.
#pragma once

#include "checksums/checksums.h"
#include "checksums/constants.h"
#include "checksums/word_lanes.h"

namespace hopsum::checksums {
namespace {

// Bits of `b` where `a` has ones, and of `c` elsewhere.
template <class L>
[[gnu::always_inline]] inline L choose(L a, L b, L c) {
  return c ^ (a & (b ^ c));
}

template <class L>
[[gnu::always_inline]] inline L majority(L a, L b, L c) {
  return (a & (b | c)) | (b & c);
}

// Hides a table's values from the compiler. A load spreads one over the lanes for free, and a literal does not.
template <class Word>
[[gnu::always_inline]] inline const Word* from_memory(const Word* table) {
  asm volatile("" : "+r"(table));
  return table;
}

// RFC 1321, section 3.4.
struct Md5 {
  using Word = uint32_t;
  static constexpr size_t kStateWords = 4;
  static constexpr bool kIsBigEndian = false;

  template <class L>
  [[gnu::always_inline]] static void mix(L (&state)[4], L (&block)[16]) {
    constexpr int kShifts[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
    constexpr int kFirstWord[4] = {0, 1, 5, 0}, kWordStep[4] = {1, 5, 3, 7};
    const Word* sines = from_memory(kMd5Sines);
    auto [a, b, c, d] = state;
#pragma GCC unroll 64
    for (int step = 0; step < 64; ++step) {
      const int round = step / 16;
      const L early = a + (block[(kFirstWord[round] + kWordStep[round] * step) % 16] + sines[step]);
      const L late = round == 0   ? choose(b, c, d)
                     : round == 1 ? choose(d, b, c)
                     : round == 2 ? b ^ (c ^ d)
                                  : c ^ (b | ~d);
      a = std::exchange(d, std::exchange(c, b));
      b += rotate_left<Word>(early + late, kShifts[round][step % 4]);
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
  }
};

// FIPS 180-4, section 6.1.2.
struct Sha1 {
  using Word = uint32_t;
  static constexpr size_t kStateWords = 5;
  static constexpr bool kIsBigEndian = true;

  template <class L>
  [[gnu::always_inline]] static void mix(L (&state)[5], L (&block)[16]) {
    constexpr Word kConstants[4] = {0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6};
    auto [a, b, c, d, e] = state;
#pragma GCC unroll 80
    for (int step = 0; step < 80; ++step) {
      L& word = block[step % 16];
      if (step >= 16)
        word = rotate_left<Word>(word ^ block[(step - 14) % 16] ^ block[(step - 8) % 16] ^ block[(step - 3) % 16], 1);
      const int round = step / 20;
      const L mixed = round == 0 ? choose(b, c, d) : round == 2 ? majority(b, c, d) : b ^ c ^ d;
      const L next = e + (word + kConstants[round]) + mixed + rotate_left<Word>(a, 5);
      e = std::exchange(d, std::exchange(c, rotate_left<Word>(b, 30)));
      b = std::exchange(a, next);
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e;
  }
};

// FIPS 180-4, sections 6.2.2 and 6.4.2. SHA-256 and SHA-512 differ only in their words, steps and rotations.
template <class AnyWord>
struct Sha2 {
  using Word = AnyWord;
  static constexpr size_t kStateWords = 8;
  static constexpr bool kIsBigEndian = true;
  static constexpr int kBits = 8 * sizeof(Word);

  static constexpr std::array<Word, 80> kConstants = [] {
    std::array<Word, 80> words{};
    std::ranges::transform(kCubeRoots, words.begin(), [](uint64_t root) { return root >> (64 - kBits); });
    return words;
  }();

  // The standard's Σ0, Σ1, σ0 and σ1. The last two end in a shift instead of a rotation.
  template <int kWhich, class L>
  [[gnu::always_inline]] static L sigma(L words) {
    constexpr int kAll[2][4][3] = {{{2, 13, 22}, {6, 11, 25}, {7, 18, 3}, {17, 19, 10}},
                                   {{28, 34, 39}, {14, 18, 41}, {1, 8, 7}, {19, 61, 6}}};
    const auto [first, second, third] = kAll[kBits / 64][kWhich];
    return rotate_left<Word>(words, kBits - first) ^ rotate_left<Word>(words, kBits - second) ^
           (kWhich < 2 ? rotate_left<Word>(words, kBits - third) : words >> third);
  }

  template <class L>
  [[gnu::always_inline]] static void mix(L (&state)[8], L (&block)[16]) {
    constexpr int kSteps = kBits == 32 ? 64 : 80;
    const Word* constants = from_memory(kConstants.data());
    auto [a, b, c, d, e, f, g, h] = state;
#pragma GCC unroll 80
    for (int step = 0; step < kSteps; ++step) {
      L& word = block[step % 16];
      if (step >= 16)
        word += sigma<2>(block[(step - 15) % 16]) + block[(step - 7) % 16] + sigma<3>(block[(step - 2) % 16]);
      const L sum = h + (word + constants[step]) + choose(e, f, g) + sigma<1>(e);
      const L next = sum + (sigma<0>(a) + majority(a, b, c));
      h = std::exchange(g, std::exchange(f, std::exchange(e, d + sum)));
      d = std::exchange(c, std::exchange(b, std::exchange(a, next)));
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e, state[5] += f, state[6] += g,
        state[7] += h;
  }
};

template <class F, size_t kLanes>
[[gnu::flatten]] void compress_blocks(void* states, const uint8_t* const* inputs, size_t blocks) {
  using Word = typename F::Word;
  Lanes<Word, kLanes> state[F::kStateWords], block[16];
  __builtin_memcpy(state, states, sizeof state);
  for (size_t offset = 0; blocks > 0; --blocks, offset += 16 * sizeof(Word)) {
    BlockLoader<Word, kLanes, F::kIsBigEndian>::load_block(block, inputs, offset);
    F::mix(state, block);
  }
  __builtin_memcpy(states, state, sizeof state);
}

// For vectors of this many bytes, or with 0 for plain integers.
template <size_t kBytes>
constexpr std::array<Compressor, kFunctionCount> compressors() {
  constexpr size_t kNarrow = kBytes > 0 ? kBytes / 4 : 1, kWide = kBytes > 0 ? kBytes / 8 : 1;
  return {{{kNarrow, compress_blocks<Md5, kNarrow>},
           {kNarrow, compress_blocks<Sha1, kNarrow>},
           {kNarrow, compress_blocks<Sha2<uint32_t>, kNarrow>},
           {kWide, compress_blocks<Sha2<uint64_t>, kWide>}}};
}

constexpr size_t kNever = SIZE_MAX;

}  // namespace
}  // namespace hopsum::checksums
