// Only what is not ASCII is read a character at a time. It is rewritten so that the SIMD pass over all of the text
// needs no Unicode: punctuation becomes a space, and a character that is a word by itself gets a space on each side.
#include "dedup/near/words.h"

#include <cstring>

#include "core/kernel.h"
#include "hopsum/error.h"

namespace hopsum::dedup {
namespace {

const TextLanes& text_lanes_for([[maybe_unused]] const CpuKernel& kernel) {
#ifdef __x86_64__
  if (kernel.name == std::string_view("avx512")) return kAvx512TextLanes;
  if (kernel.name == std::string_view("avx2")) return kAvx2TextLanes;
#endif
  return kBaselineTextLanes;
}

struct Character {
  int32_t code;
  uint32_t size;  // in bytes
};

// At the end, it is a zero of no size.
[[gnu::always_inline]] inline Character character_at(const uint8_t* at, const uint8_t* end) {
  if (at == end) return {0, 0};
  const int32_t first = *at;
  if (first < 0x80) return {first, 1};
  const auto continues = [&](ptrdiff_t index) { return index < end - at && (at[index] & 0xC0) == 0x80; };
  if (first >= 0xC2 && continues(1)) {
    const int32_t two = (first & 0x1F) << 6 | (at[1] & 0x3F);
    if (first < 0xE0) return {two, 2};
    if (continues(2)) {
      const int32_t three = (two & 0x3FF) << 6 | (at[2] & 0x3F);
      if (first < 0xF0 && three >= 0x800 && three >> 11 != 0xD800 >> 11) return {three, 3};
      if (first >= 0xF0 && continues(3)) {
        const int32_t four = three << 6 | (at[3] & 0x3F);
        if (four >= 0x10000 && four <= 0x10FFFF) return {four, 4};
      }
    }
  }
  return {kStrayByte + first, 1};
}

[[gnu::always_inline]] inline uint8_t* put_utf8(uint32_t code, uint8_t* to) {
  if (code < 0x80) {
    *to++ = code;
    return to;
  }
  if (code < 0x800) {
    *to++ = 0xC0 | code >> 6;
  } else {
    if (code < 0x10000) {
      *to++ = 0xE0 | code >> 12;
    } else {
      *to++ = 0xF0 | code >> 18;
      *to++ = 0x80 | (code >> 12 & 0x3F);
    }
    *to++ = 0x80 | (code >> 6 & 0x3F);
  }
  *to++ = 0x80 | (code & 0x3F);
  return to;
}

// Moves `at` to the next character that counts. Whole texts keep their invisible ones, which tell some emoji apart.
template <bool kForWords>
[[gnu::always_inline]] inline Character next_that_counts(const uint8_t*& at, const uint8_t* end) {
  constexpr int32_t kByteOrderMark = 0xFEFF;
  Character next = character_at(at, end);
  while (kForWords ? traits_of(next.code).is_invisible : next.code == kByteOrderMark) [[unlikely]]
    next = character_at(at += next.size, end);
  return next;
}

bool is_operator(int32_t code) { return code == '-' || code == '*' || code == '/' || code == '%'; }

// Writes at most eight bytes, and reads the one before them.
template <bool kForWords>
[[gnu::always_inline]] inline uint8_t* put_folded(uint32_t code, Traits traits, int32_t next, uint8_t* to) {
  if (code < 0x80) return put_utf8(code, to);
  if (!kForWords) return put_utf8(traits.is_space ? ' ' : code, to);
  if (!traits.is_in_word && !traits.stands_alone) return put_utf8(' ', to);
  if (traits.is_digit && is_operator(to[-1])) *to++ = kDigitMark;
  if (traits.stands_alone && to[-1] != ' ') *to++ = ' ';
  to = put_utf8(code, to);
  if (traits.stands_alone) *to++ = ' ';
  if (traits.is_digit && is_operator(next)) *to++ = kDigitMark;
  return to;
}

bool starts_with_ascii(const uint8_t* at, const uint8_t* end) {
  uint64_t eight = 0;
  if (end - at < 8) return false;
  std::memcpy(&eight, at, sizeof eight);
  return (eight & 0x8080808080808080) == 0;
}

}  // namespace

Words::Words(const CpuKernel& kernel) : lanes_(text_lanes_for(kernel)) {}

// Writes a space and then the text to `folded_`, and returns their size.
template <bool kForWords>
size_t Words::fold(std::string_view text) {
  if (text.size() > kMaxTextSize) throw Error(ErrorKind::kLimit, "a text is over the limit of 256 MiB");
  count_ = 0;
  const uint8_t *at = bytes_of(text).data(), *const end = at + text.size();
  const auto start = [&] { return reinterpret_cast<uint8_t*>(folded_.data()); };
  uint8_t *to = start(), *limit = to + folded_.size();
  const auto make_room = [&](size_t more) {
    if (static_cast<size_t>(limit - to) >= more + kLaneSlack) [[likely]]
      return;
    const size_t used = to - start();
    folded_.resize(used + used / 8 + (end - at) + more + kLaneSlack);
    to = start() + used;
    limit = start() + folded_.size();
  };
  make_room(1);
  *to++ = ' ';
  while (at != end) {
    if (starts_with_ascii(at, end)) {
      if (limit - to < end - at + ptrdiff_t{kLaneSlack}) make_room(limit - to);
      size_t count = lanes_.copy_ascii(at, end - at, to);
      if (at + count != end) --count;  // a mark may follow the last
      at += count;
      to += count;
    }
    for (Character next = next_that_counts<kForWords>(at, end); at != end;) {
      const Character first = next;
      const Traits traits = traits_of(first.code);
      at += first.size;
      next = next_that_counts<kForWords>(at, end);
      make_room(16);
      if (!traits.may_change && !traits_of(next.code).joins) [[likely]] {
        to = put_folded<kForWords>(traits.folded, traits, next.code, to);
      } else {
        codes_.assign(1, first.code);
        for (; traits_of(next.code).joins; next = next_that_counts<kForWords>(at += next.size, end))
          codes_.push_back(next.code);
        // One mark that composes with nothing is already in NFC.
        if (traits.may_change || traits.joins || codes_.size() > 2 || traits_of(codes_[1]).may_change) {
          normalize_and_fold(codes_, room_);
        } else {
          for (int32_t& code : codes_) code = traits_of(code).folded;
        }
        make_room(8 * codes_.size());
        for (const int32_t& code : codes_)
          to = put_folded<kForWords>(code, traits_of(code), &code == &codes_.back() ? next.code : 0, to);
      }
      if (next.code < 0x80 && starts_with_ascii(at, end)) break;
    }
  }
  std::memset(to, ' ', kLaneSlack);
  return to - start();
}

void Words::read(std::string_view text) {
  const size_t size = fold<true>(text);
  if (size + kLaneSlack > capacity_) {
    // Enough for a word in every byte. The pages that stay untouched cost nothing.
    capacity_ = size + size / 4 + kLaneSlack;
    starts_ = std::make_unique_for_overwrite<uint32_t[]>(capacity_);
    ends_ = std::make_unique_for_overwrite<uint32_t[]>(capacity_);
    hashes_ = std::make_unique_for_overwrite<uint64_t[]>(capacity_);
  }
  count_ = lanes_.split(reinterpret_cast<uint8_t*>(folded_.data()), size, starts_.get(), ends_.get(), hashes_.get());
}

unsigned Words::weight_of_first_character(size_t word) const {
  const ByteView bytes = bytes_of((*this)[word]);
  return traits_of(character_at(bytes.data(), bytes.data() + bytes.size()).code).weight;
}

void Words::spell(std::string& into, std::vector<uint32_t>& offsets) const {
  constexpr size_t kStep = 16;
  offsets.resize(count_ + 1);
  offsets[0] = into.size();
  for (size_t word = 0; word < count_; ++word) offsets[word + 1] = offsets[word] + ends_[word] - starts_[word] + 1;
  into.resize(offsets.back() + kStep);
  char* const spelled = into.data();
  for (size_t word = 0; word < count_; ++word) {
    const std::string_view letters = (*this)[word];
    char* const to = spelled + offsets[word];
    for (size_t at = 0; at < letters.size(); at += kStep) std::memcpy(to + at, letters.data() + at, kStep);
    to[letters.size()] = ' ';
  }
  into.resize(offsets.back());
}

std::string_view Words::without_case_and_spacing(std::string_view text) {
  const size_t size = fold<false>(text);
  char* const plain = folded_.data();
  size_t end = 1;
  for (size_t at = 1; at < size; ++at) {
    const char each = plain[at] >= '\t' && plain[at] <= '\r' ? ' ' : plain[at];
    if (each != ' ' || plain[end - 1] != ' ') plain[end++] = each >= 'A' && each <= 'Z' ? each + 32 : each;
  }
  return {plain + 1, end - (end > 1 && plain[end - 1] == ' ' ? 2 : 1)};
}

}  // namespace hopsum::dedup
