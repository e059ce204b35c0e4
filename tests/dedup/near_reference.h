// The rules for words, similarity and overlap, written plainly. It shares no code with the product.
#pragma once

#include <utf8proc.h>

#include <algorithm>
#include <memory>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace hopsum::test::reference {

struct Word {
  std::string letters;
  int quarters;  // of a word, in a run that is shared with a test
};

inline std::string utf8(int32_t code) {
  uint8_t bytes[4];
  return {reinterpret_cast<char*>(bytes), static_cast<size_t>(utf8proc_encode_char(code, bytes))};
}

inline std::vector<int32_t> folded(const std::string& text) {
  uint8_t* composed = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &composed,
                                             static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<uint8_t, decltype(&std::free)> owner(composed, std::free);
  std::vector<int32_t> codes(3 * size);
  codes.resize(utf8proc_decompose(composed, size, codes.data(), std::ssize(codes), UTF8PROC_CASEFOLD));
  return codes;
}

// It knows only those scripts without spaces that the tests use.
inline std::vector<Word> words(std::string text) {
  for (const std::string_view invisible : {"\u00AD", "\u200D", "\uFE0F"}) {  // only those that the tests use
    for (size_t at = 0; (at = text.find(invisible, at)) != std::string::npos;) text.erase(at, invisible.size());
  }
  const std::vector<int32_t> codes = folded(text);
  const auto category = [&](size_t at) -> std::string {
    return at < codes.size() ? utf8proc_category_string(codes[at]) : "Zs";
  };
  std::vector<Word> words;
  bool is_open = false;
  for (size_t at = 0; at < codes.size(); ++at) {
    const int32_t code = codes[at];
    const std::string kind = category(at);
    const bool is_letter = kind[0] == 'L' || kind[0] == 'M' || kind[0] == 'N';
    const bool is_han_or_kana = (code >= 0x3041 && code <= 0x30FF) || (code >= 0x4E00 && code <= 0x9FFF);
    const bool is_thai_lao_or_khmer = (code >= 0xE00 && code <= 0xEFF) || (code >= 0x1780 && code <= 0x17FF);
    const bool is_operator = (code == '-' || code == '*' || code == '/' || code == '%') &&
                             (category(at - 1)[0] == 'N' || category(at + 1)[0] == 'N');
    const bool continues = is_letter && !is_han_or_kana && !is_thai_lao_or_khmer;
    if (continues && is_open) {
      words.back().letters += utf8(code);
    } else if (is_letter || is_operator || kind == "Sm" || kind == "Sc") {
      words.push_back({utf8(code), !is_letter || continues ? 4 : is_han_or_kana ? 2 : 1});
    }
    is_open = continues;
  }
  return words;
}

inline std::string without_case_and_spacing(const std::string& text) {
  std::stringstream spaced;
  for (const int32_t code : folded(text)) spaced << utf8(utf8proc_category_string(code)[0] == 'Z' ? ' ' : code);
  std::string plain;
  for (std::string word; spaced >> word;) plain.append(plain.empty() ? "" : " ").append(word);
  return plain;
}

using Set = std::set<std::string>;

inline Set shingles(const std::string& text, size_t length) {
  const std::vector<Word> all = words(text);
  if (all.size() < length) return {"\n" + without_case_and_spacing(text)};
  Set shingles;
  for (size_t first = 0; first + length <= all.size(); ++first) {
    std::string shingle;
    for (size_t at = first; at < first + length; ++at) shingle.append(all[at].letters).append(" ");
    shingles.insert(shingle);
  }
  return shingles;
}

inline double jaccard(const Set& a, const Set& b) {
  const size_t shared = std::ranges::count_if(a, [&](const std::string& each) { return b.contains(each); });
  return static_cast<double>(shared) / static_cast<double>(a.size() + b.size() - shared);
}

// A text overlaps a test if `searched(text)` holds one of `sought(test)`.
inline std::string searched(const std::string& text) {
  std::string spelled = " ";
  for (const Word& word : words(text)) spelled.append(word.letters).append(" ");
  return spelled + "\n" + without_case_and_spacing(text) + "\n";
}

inline std::vector<std::string> sought(const std::string& test, int run_words) {
  const std::vector<Word> all = words(test);
  std::vector<std::string> runs;
  for (size_t first = 0; first < all.size(); ++first) {
    std::string run = " ";
    int quarters = 0;
    for (size_t at = first; at < all.size() && quarters < 4 * run_words; quarters += all[at++].quarters)
      run.append(all[at].letters).append(" ");
    if (quarters >= 4 * run_words || (first == 0 && quarters >= 4 * 8)) runs.push_back(run);
  }
  if (runs.empty()) runs.push_back("\n" + without_case_and_spacing(test) + "\n");
  return runs;
}

// Seeded texts, as lists of words that each bring their own spacing.
class Writer {
 public:
  using Text = std::vector<std::string>;
  enum Script { kLatin, kCyrillic, kHan, kThai, kScripts };

  explicit Writer(unsigned seed) : random_(seed) {}

  size_t below(size_t end) { return random_() % end; }

  std::string word(size_t script) {
    if (script == kHan) return utf8(0x4E00 + below(3000)) + (below(9) == 0 ? "。" : "");
    if (script == kThai) return utf8(0xE01 + below(46));
    std::string word;
    for (size_t left = 2 + below(8); left > 0; --left) word += utf8((script == kLatin ? 'a' : 0x430) + below(26));
    return word + (below(9) == 0 ? ", " : " ");
  }

  Text text(size_t words, size_t script = kLatin) {
    Text text(words);
    for (std::string& each : text) each = word(script);
    return text;
  }

  Text edited(Text text, size_t edits, size_t script = kLatin) {
    while (edits-- > 0) text[below(text.size())] = word(script);
    return text;
  }

  static std::string joined(const Text& text, size_t first = 0, size_t count = SIZE_MAX) {
    std::string joined;
    for (size_t at = first; at < text.size() && at - first < count; ++at) joined += text[at];
    return joined;
  }

 private:
  std::mt19937 random_;
};

}  // namespace hopsum::test::reference
