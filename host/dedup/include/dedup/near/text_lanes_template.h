// TextLanes, written once over vectors of 8, 32 and 64 bits a lane. Each instruction set has a file that gives those,
// and so its own copy. This calls no function of the standard library, whose copies the linker would share between
// them.
#pragma once

#include "dedup/near/text_lanes.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace hopsum::dedup {

template <class Chars, class Halves, class Wholes>
class TextLoops {
 public:
  static constexpr TextLanes lanes() {
    return {copy_ascii, split, hash_shingles, minimize<>, sum_up, count_differences};
  }

 private:
  static constexpr size_t kSize = sizeof(Chars);

  template <class Value>
  static Value load(const void* from) {
    Value value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
  }

  static void store(void* to, auto value) { __builtin_memcpy(to, &value, sizeof value); }

  // The top bit of each byte.
  static uint64_t bits_of(auto bytes) {
#ifdef __x86_64__
    if constexpr (kSize == 64) return _mm512_movepi8_mask(load<__m512i>(&bytes));
    if constexpr (kSize == 32) return static_cast<uint32_t>(_mm256_movemask_epi8(load<__m256i>(&bytes)));
#endif
    const auto wholes = load<Wholes>(&bytes);
    uint64_t bits = 0;
    for (size_t lane = 0; lane < kSize / 8; ++lane)
      bits |= (wholes[lane] & 0x8080808080808080) * 0x0002040810204081 >> 56 << 8 * lane;
    return bits;
  }

  static size_t copy_ascii(const uint8_t* from, size_t size, uint8_t* to) {
    size_t at = 0;
    for (; at + kSize <= size; at += kSize) {
      __builtin_prefetch(from + at + 2048);  // often the next text
      const auto chars = load<Chars>(from + at);
      store(to + at, chars);
      if (const uint64_t others = bits_of(chars)) return at + __builtin_ctzll(others);
    }
    for (; at < size && from[at] < 0x80; ++at) to[at] = from[at];
    return at;
  }

  // A bit for each of 64 bytes.
  struct Classes {
    uint64_t letters = 0;  // and digits
    uint64_t digits = 0, symbols = 0, operators = 0;
  };

  static Classes lower_and_classify(uint8_t* text) {
    Classes classes;
    for (size_t at = 0; at < 64; at += kSize) {
      const auto chars = load<Chars>(text + at);
      const auto between = [&](uint8_t first, uint8_t last) { return chars - first <= uint8_t(last - first); };
      const auto upper = between('A', 'Z'), digit = between('0', '9');
      store(text + at, upper ? chars + 32 : chars);
      classes.letters |= bits_of(upper | between('a', 'z') | digit | between(0x80, kDigitMark - 1)) << at;
      classes.digits |= bits_of(digit | (chars == kDigitMark)) << at;
      classes.symbols |= bits_of(between('<', '>') | (chars == '$') | (chars == '+') | ((chars | 2) == '~')) << at;
      classes.operators |= bits_of((chars == '-') | (chars == '*') | (chars == '/') | (chars == '%')) << at;
    }
    return classes;
  }

  static bool is_digit(uint8_t byte) { return (byte >= '0' && byte <= '9') || byte == kDigitMark; }

  // It writes more than there are, since a branch for each would be mispredicted.
  static uint32_t* append_offsets(uint64_t bits, uint32_t base, uint32_t* to) {
    uint32_t* const end = to + __builtin_popcountll(bits);
#ifdef __x86_64__
    if constexpr (kSize == 64) {
      Halves offsets = Halves{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} + base;
#pragma GCC unroll 4
      for (size_t part = 0; part < 4; ++part, bits >>= 16, offsets += 16) {
        store(to, _mm512_maskz_compress_epi32(bits, load<__m512i>(&offsets)));
        to += __builtin_popcount(bits & 0xFFFF);
      }
      return end;
    }
#endif
    do {
#pragma GCC unroll 12
      for (size_t index = 0; index < 12; ++index, bits &= bits - 1)
        *to++ = base + __builtin_ctzll(bits | uint64_t{1} << 63);
    } while (bits != 0);
    return end;
  }

  static uint64_t mix(uint64_t a, uint64_t b) {
    // No word has these constants' top bytes, so neither factor is ever zero for a short one.
    a ^= 0xC1D3B7A5693F4E8D;
    b ^= 0xF96C2E8B57A1D34B;
    return a * b ^ static_cast<uint64_t>(__uint128_t{a} * b >> 64);  // GCC would spill one 128-bit product
  }

  static uint64_t hash_word(const uint8_t* word, size_t size) {
    static constexpr uint64_t kMasks[4] = {UINT64_MAX, UINT64_MAX, 0, 0};
    uint64_t hash = 0;
    for (; __builtin_expect(size > 16, 0); size -= 16, word += 16)
      hash = mix(load<uint64_t>(word) ^ hash, load<uint64_t>(word + 8));
    const uint8_t* mask = reinterpret_cast<const uint8_t*>(kMasks) + 16 - size;
    return mix((load<uint64_t>(word) & load<uint64_t>(mask)) ^ hash,
               load<uint64_t>(word + 8) & load<uint64_t>(mask + 8));
  }

  static size_t split(uint8_t* text, size_t size, uint32_t* starts, uint32_t* ends, uint64_t* hashes) {
    uint32_t *next_start = starts, *next_end = ends;
    uint64_t last_letter = 0, last_digit = 0, last_alone = 0;  // of the block before
    for (size_t at = 0; at <= size; at += 64) {
      const auto [letters, digits, symbols, operators] = lower_and_classify(text + at);
      const uint64_t by_digit = digits << 1 | last_digit | digits >> 1 | uint64_t{is_digit(text[at + 64])} << 63;
      const uint64_t alone = symbols | (operators & by_digit), after_letter = letters << 1 | last_letter;
      next_start = append_offsets((letters & ~after_letter) | alone, at, next_start);
      next_end = append_offsets((~letters & after_letter) | alone << 1 | last_alone, at, next_end);
      last_letter = letters >> 63;
      last_digit = digits >> 63;
      last_alone = alone >> 63;
    }
    const size_t count = next_start - starts;
#pragma GCC unroll 4
    for (size_t word = 0; word < count; ++word)
      hashes[word] = hash_word(text + starts[word], ends[word] - starts[word]);
    return count;
  }

  static void hash_shingles(const uint64_t* words, size_t length, size_t count, uint64_t* shingles) {
    for (size_t at = 0; at < count; at += kSize / 8) {
      auto sum = load<Wholes>(words + at);
      for (size_t word = 1; word < length; ++word)
        sum = (sum << kShingleRotation | sum >> (64 - kShingleRotation)) + load<Wholes>(words + at + word);
      store(shingles + at, sum);
    }
  }

  // It keeps up to kVectors of minima in registers, and so reads the shingles only once for all of those.
  template <size_t kVectors = 7>
  static void minimize(const uint64_t* shingles, size_t count, const uint32_t* factors, size_t hashes,
                       uint32_t* minima) {
    constexpr size_t kLanes = kSize / 4, kStep = kVectors * kLanes;
    for (; hashes >= kStep; hashes -= kStep, factors += kStep, minima += kStep) {
      Halves least[kVectors];
#pragma GCC unroll 8
      for (size_t vector = 0; vector < kVectors; ++vector) least[vector] = load<Halves>(minima + vector * kLanes);
      for (size_t at = 0; at < count; ++at) {
        const auto half = load<uint32_t>(reinterpret_cast<const uint8_t*>(shingles + at) + 4);
#pragma GCC unroll 8
        for (size_t vector = 0; vector < kVectors; ++vector) {
          const Halves product = load<Halves>(factors + vector * kLanes) * half, before = least[vector];
          least[vector] = product < before ? product : before;
        }
      }
#pragma GCC unroll 8
      for (size_t vector = 0; vector < kVectors; ++vector) store(minima + vector * kLanes, least[vector]);
    }
    if constexpr (kVectors > 1) minimize<kVectors - 1>(shingles, count, factors, hashes, minima);
  }

  static uint64_t sum_up(const uint64_t* shingles, size_t count) {
    Wholes sums{};
    uint64_t sum = 0;
    size_t at = 0;
    for (; at + kSize / 8 <= count; at += kSize / 8)
      sums += load<Wholes>(shingles + at) ^ load<Wholes>(shingles + at) >> 29;
    for (; at < count; ++at) sum += shingles[at] ^ shingles[at] >> 29;
    for (size_t lane = 0; lane < kSize / 8; ++lane) sum += sums[lane];
    return sum;
  }

  static size_t count_differences(const uint64_t* small, size_t small_size, const uint64_t* large, size_t large_size) {
    size_t count = 0;
    for (size_t at = 0; at < small_size; at += kSize / 8) {
      auto bits = load<Wholes>(small + at);
      for (size_t other = at; other < large_size; other += small_size) bits ^= load<Wholes>(large + other);
      for (size_t lane = 0; lane < kSize / 8; ++lane) count += __builtin_popcountll(bits[lane]);
    }
    return count;
  }
};

}  // namespace hopsum::dedup
