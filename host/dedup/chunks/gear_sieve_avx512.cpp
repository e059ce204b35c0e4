#include "core/lanes.h"
#include "dedup/chunks/gear_sieve.h"

namespace hopsum::dedup {

void sieve_avx512(const uint32_t* nibbles, const uint8_t* const* starts, size_t blocks, uint32_t limit,
                  uint16_t* hits) {
  using Streams = uint32_t __attribute__((vector_size(64)));
  constexpr int kWords = kSieveBlockSize / 8;
  const auto low = load_unaligned<__m512i>(nibbles), high = load_unaligned<__m512i>(nibbles + 16);
  Streams hash{}, least;
  const auto take_four_bytes = [&](Streams input) __attribute__((always_inline)) {
    // Only the low four bits of each index count.
    const auto look_up = [&](__m512i table, int bit) {
      return Streams(_mm512_permutexvar_epi32(__m512i(input >> bit), table));
    };
    HOPSUM_UNROLL
    for (int bit = 0; bit < 32; bit += 8) {
      hash = hash + hash + (look_up(low, bit) ^ look_up(high, bit + 4));
      least = hash < least ? hash : least;
    }
  };
  for (size_t block = 0; block < blocks; ++block) {
    Lane<Words8> front[kWords] = {}, back[kWords] = {};
    Lane<Words8>::xor_input<kWords>(front, starts, block * kSieveBlockSize);
    Lane<Words8>::xor_input<kWords>(back, starts + 8, block * kSieveBlockSize);
    least = ~Streams{};
    HOPSUM_UNROLL
    for (int word = 0; word < kWords; ++word) {
      const auto a = Streams(front[word].words), b = Streams(back[word].words);
      take_four_bytes(__builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30));
      take_four_bytes(__builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31));
    }
    hits[block] = _mm512_cmplt_epu32_mask(__m512i(least), _mm512_set1_epi32(static_cast<int>(limit)));
  }
}

}  // namespace hopsum::dedup
