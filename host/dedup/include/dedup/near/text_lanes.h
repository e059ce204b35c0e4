// The loops over text that run on SIMD lanes. Every instruction set gives the same results.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hopsum::dedup {

// How far past its end a text, or an array of results, may be read or written.
inline constexpr size_t kLaneSlack = 160;

// It stands beside a digit that is not ASCII, for an operator to see. UTF-8 has no such byte.
inline constexpr uint8_t kDigitMark = 0xFF;

inline constexpr size_t kHashesAtOnce = 16;

// A shingle's hash is the hashes of its words, each added to the sum so far once that is rotated by this much.
inline constexpr int kShingleRotation = 23;

// The code compiled for one instruction set.
struct TextLanes {
  // Copies up to the first byte that is not ASCII, and returns the count.
  size_t (*copy_ascii)(const uint8_t* from, size_t size, uint8_t* to);

  // Lowers the case of ASCII, finds and hashes the words, and returns their count. Bytes that are not ASCII count as
  // letters. kLaneSlack spaces must follow the text.
  size_t (*split)(uint8_t* text, size_t size, uint32_t* starts, uint32_t* ends, uint64_t* hashes);

  void (*hash_shingles)(const uint64_t* words, size_t length, size_t count, uint64_t* shingles);

  // Lowers each minimum to the least product of its factor and the upper half of a shingle. `hashes` is a multiple of
  // kHashesAtOnce.
  void (*minimize)(const uint64_t* shingles, size_t count, const uint32_t* factors, size_t hashes, uint32_t* minima);

  // A checksum of the shingles.
  uint64_t (*sum_up)(const uint64_t* shingles, size_t count);

  // The bits that differ once `large` is folded by XOR to the size of `small`. Both sizes are powers of two from 8.
  size_t (*count_differences)(const uint64_t* small, size_t small_size, const uint64_t* large, size_t large_size);
};

extern const TextLanes kBaselineTextLanes, kAvx2TextLanes, kAvx512TextLanes;

}  // namespace hopsum::dedup
