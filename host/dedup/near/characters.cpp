#include "dedup/near/characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

namespace hopsum::dedup {
namespace {

// It is a mark, but it only ever ends an emoji.
constexpr int32_t kKeycap = 0x20E3;

struct UnspacedRange {
  int32_t first, last;
  unsigned weight;
};

// The scripts that are written without spaces.
constexpr UnspacedRange kUnspaced[] = {
    {0x0E00, 0x0EFF, 1},    // Thai and Lao
    {0x1000, 0x109F, 1},    // Myanmar
    {0x1780, 0x17FF, 1},    // Khmer
    {0x1950, 0x19DF, 1},    // Tai Le and New Tai Lue
    {0x1A20, 0x1AAF, 1},    // Tai Tham
    {0x1B00, 0x1B7F, 1},    // Balinese
    {0x3005, 0x312F, 2},    // ideographic marks and numerals, kana and Bopomofo
    {0x31A0, 0x31FF, 2},    // more Bopomofo and kana
    {0x3400, 0xA48F, 2},    // Han and Yi
    {0xA980, 0xA9FF, 1},    // Javanese and more Myanmar
    {0xAA60, 0xAADF, 1},    // more Myanmar, and Tai Viet
    {0xF900, 0xFAFF, 2},    // more Han
    {0xFF66, 0xFF9F, 2},    // half-width kana
    {0x1AFF0, 0x1B16F, 2},  // more kana
    {0x20000, 0x3FFFF, 2},  // more Han
};

void append_mapped(int32_t code, utf8proc_option_t mapping, std::vector<int32_t>& into) {
  std::array<int32_t, 8> mapped{};  // neither mapping gives more than four
  const utf8proc_ssize_t count = utf8proc_decompose_char(code, mapped.data(), mapped.size(), mapping, nullptr);
  into.insert(into.end(), mapped.begin(), mapped.begin() + count);
}

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// Whether some character decomposes to this one after another.
bool may_compose(int32_t code) {
  static constexpr int32_t kEnd = 0x20000;  // later characters decompose to only one
  static const std::vector<bool> kFollows = [] {
    std::vector<bool> follows(kEnd);
    std::vector<int32_t> parts;
    for (int32_t whole = 0; whole < kEnd; ++whole, parts.clear()) {
      append_mapped(whole, UTF8PROC_DECOMPOSE, parts);
      for (const int32_t part : std::span(parts).subspan(1)) follows.at(part) = true;
    }
    return follows;
  }();
  return code >= 0x80 && code < kEnd && kFollows[code];
}

// utf8proc's own NFC takes quadratic time to order a long run of marks.
void compose(std::span<const int32_t> codes, std::vector<int32_t>& into) {
  into.clear();
  for (const int32_t code : codes) append_mapped(code, UTF8PROC_DECOMPOSE, into);
  for (auto marks = into.begin(); marks != into.end();) {
    const auto end = std::ranges::find(marks, into.end(), 0, combining_class);
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = end == into.end() ? end : end + 1;
  }
  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  into.resize(utf8proc_normalize_utf32(into.data(), std::ssize(into), kOptions));
}

}  // namespace

void normalize_and_fold(std::vector<int32_t>& codes, std::vector<int32_t>& room) {
  compose(codes, room);
  codes.clear();
  for (const int32_t code : room) append_mapped(code, UTF8PROC_CASEFOLD, codes);
}

Traits work_out_traits(int32_t code) {
  std::vector<int32_t> decomposed, composed, folded;
  append_mapped(code, UTF8PROC_DECOMPOSE, decomposed);
  append_mapped(code, UTF8PROC_CASEFOLD, folded);
  compose({&code, 1}, composed);

  const utf8proc_category_t category = utf8proc_category(folded[0]);
  const bool is_in_word = (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO && code != kKeycap) ||
                          category == UTF8PROC_CATEGORY_CS;
  const auto* range = std::ranges::lower_bound(kUnspaced, code, {}, &UnspacedRange::last);
  const bool is_unspaced = is_in_word && range != std::end(kUnspaced) && code >= range->first;
  return {.folded = static_cast<uint32_t>(folded[0]),
          .weight = is_unspaced ? range->weight : kWordWeight,
          .is_in_word = is_in_word,
          .stands_alone = is_unspaced || category == UTF8PROC_CATEGORY_SM || category == UTF8PROC_CATEGORY_SC,
          .is_digit = category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO,
          .is_space = (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP) || code == 0x85,
          .joins = combining_class(decomposed[0]) != 0 || may_compose(decomposed[0]),
          .may_change = may_compose(decomposed[0]) || folded.size() > 1 || composed != std::vector{code},
          .is_invisible = utf8proc_get_property(code)->ignorable &&
                          (category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_MN),
          .unused = 0};
}

}  // namespace hopsum::dedup
