// What the rule for words needs to know of each Unicode character.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <vector>

namespace hopsum::dedup {

// In a run of words that is shared with a test set, a word weighs this much. A Han character weighs half of it.
inline constexpr unsigned kWordWeight = 4;

// A byte that is not UTF-8 is read as this plus its value, and is a letter.
inline constexpr int32_t kStrayByte = 0xDC00;

struct Traits {
  uint32_t folded : 21;  // unless it `may_change`
  uint32_t weight : 3;
  uint32_t is_in_word : 1, stands_alone : 1, is_digit : 1, is_space : 1;
  uint32_t joins : 1;         // NFC may combine it with what comes before, or move it there
  uint32_t may_change : 1;    // NFC may replace it, or folding makes several characters of it
  uint32_t is_invisible : 1;  // such as a soft hyphen, or what makes a symbol an emoji
  uint32_t unused : 1;
};

Traits work_out_traits(int32_t code);

inline Traits traits_of(int32_t code) {
  static uint32_t all[0x110000];  // only the pages that are used take memory
  const std::atomic_ref known(all[code]);
  uint32_t bits = known.load(std::memory_order_relaxed);
  if (bits == 0) [[unlikely]] {
    bits = std::bit_cast<uint32_t>(work_out_traits(code));
    known.store(bits, std::memory_order_relaxed);
  }
  return std::bit_cast<Traits>(bits);
}

// Applies NFC, and then folds the case.
void normalize_and_fold(std::vector<int32_t>& codes, std::vector<int32_t>& room);

}  // namespace hopsum::dedup
