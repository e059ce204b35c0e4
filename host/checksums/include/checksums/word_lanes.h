// A lane type holds one word of each of several messages. It is a plain integer, or one of the compiler's vectors.
//
// Each file that includes this is compiled for its own instruction set. The unnamed namespace keeps the linker from
// swapping one file's copy of a function for another's, which the processor might not run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace hopsum::checksums {
namespace {

template <class Word, size_t kLanes>
struct LanesOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops this attribute from an alias
  typedef Word Type __attribute__((vector_size(sizeof(Word) * kLanes)));
};
template <class Word>
struct LanesOf<Word, 1> {
  using Type = Word;
};
template <class Word, size_t kLanes>
using Lanes = typename LanesOf<Word, kLanes>::Type;

template <class T>
[[gnu::always_inline]] inline T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class Word, class L>
[[gnu::always_inline]] inline L rotate_left(L words, int bits) {
  return (words << bits) | (words >> (8 * static_cast<int>(sizeof(Word)) - bits));
}

// Turns a block of each input into words that each hold all the inputs' lanes.
template <class Word, size_t kLanes, bool kIsBigEndian>
class BlockLoader {
 public:
  using L = Lanes<Word, kLanes>;

  [[gnu::always_inline]] static void load_block(L (&words)[16], const uint8_t* const* inputs, size_t offset) {
    if constexpr (kLanes == 1) {
#pragma GCC unroll 16
      for (size_t index = 0; index < 16; ++index) {
        const auto word = load<Word>(inputs[0] + offset + index * sizeof(Word));
        words[index] = !kIsBigEndian ? word : sizeof(Word) == 4 ? __builtin_bswap32(word) : __builtin_bswap64(word);
      }
    } else {
#pragma GCC unroll 8
      for (size_t first = 0; first < 16; first += kTile)
        load_tile(&words[first], inputs, offset + first * sizeof(Word));
    }
  }

 private:
  // The words in 16 bytes. Shuffles within 16 bytes are cheap, so the loads themselves do all the wider moves.
  static constexpr size_t kTile = 16 / sizeof(Word);

  [[gnu::always_inline]] static void load_tile(L* words, const uint8_t* const* inputs, size_t offset) {
    L rows[kTile];
#pragma GCC unroll 4
    for (size_t row = 0; row < kTile; ++row) {
      rows[row] = load_row<kLanes>(inputs + row, offset);
      if constexpr (kIsBigEndian) rows[row] = swap_bytes(rows[row], std::make_index_sequence<sizeof(L)>());
    }
#pragma GCC unroll 2
    for (size_t width = 1; width < kTile; width *= 2) {
#pragma GCC unroll 4
      for (size_t row = 0; row < kTile; ++row) {
        const L &a = rows[row / 2], &b = rows[row / 2 + kTile / 2];
        words[row] = row % 2 == 0 ? zip<0>(a, b, std::make_index_sequence<kLanes>())
                                  : zip<kTile / 2>(a, b, std::make_index_sequence<kLanes>());
      }
#pragma GCC unroll 4
      for (size_t row = 0; row < kTile; ++row) rows[row] = words[row];
    }
  }

  // 16 bytes of every kTile-th input.
  template <size_t kWidth>
  [[gnu::always_inline]] static Lanes<Word, kWidth> load_row(const uint8_t* const* inputs, size_t offset) {
    if constexpr (kWidth == kTile) {
      return load<Lanes<Word, kWidth>>(inputs[0] + offset);
    } else {
      return join(load_row<kWidth / 2>(inputs, offset), load_row<kWidth / 2>(inputs + kWidth / 2, offset),
                  std::make_index_sequence<kWidth>());
    }
  }

  template <size_t... kIndex>
  [[gnu::always_inline]] static auto join(auto low, auto high, std::index_sequence<kIndex...> /*all*/) {
    return __builtin_shufflevector(low, high, kIndex...);
  }

  // Within each 16 bytes, takes words from `a` and `b` by turns, starting at word kFirst.
  template <size_t kFirst, size_t... kIndex>
  [[gnu::always_inline]] static L zip(L a, L b, std::index_sequence<kIndex...> /*all*/) {
    return __builtin_shufflevector(a, b,
                                   (kIndex % 2 * kLanes + kIndex / kTile * kTile + kFirst + kIndex % kTile / 2)...);
  }

  template <size_t... kIndex>
  [[gnu::always_inline]] static L swap_bytes(L words, std::index_sequence<kIndex...> /*all*/) {
    const auto bytes = reinterpret_cast<Lanes<uint8_t, sizeof(L)>>(words);
    return reinterpret_cast<L>(__builtin_shufflevector(bytes, bytes, (kIndex ^ (sizeof(Word) - 1))...));
  }
};

}  // namespace
}  // namespace hopsum::checksums
