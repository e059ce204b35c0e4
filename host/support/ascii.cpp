#include "support/ascii.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace hopsum {
namespace {

constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";

}  // namespace

std::string_view trim_start(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
}

std::string_view trim_end(std::string_view text) { return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1); }

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::vector<std::string_view> split_words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> words;
  for (size_t start = 0, end = 0; (start = text.find_first_not_of(separators, end)) != std::string_view::npos;) {
    end = text.find_first_of(separators, start);
    words.push_back(text.substr(start, end - start));
  }
  return words;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string replace_all(std::string_view text,
                        std::initializer_list<std::pair<std::string_view, std::string_view>> replacements) {
  // Every name in a manifest comes through here, and few have anything to replace.
  std::array<bool, 256> may_match{};
  for (const auto& [from, to] : replacements) may_match[static_cast<uint8_t>(from.front())] = true;
  std::string result;
  while (true) {
    const size_t plain = std::ranges::find_if(text, [&](uint8_t first) { return may_match[first]; }) - text.begin();
    result += text.substr(0, plain);
    text.remove_prefix(plain);
    if (text.empty()) return result;
    const auto* match =
        std::ranges::find_if(replacements, [&](const auto& pair) { return text.starts_with(pair.first); });
    result += match != replacements.end() ? match->second : text.substr(0, 1);
    text.remove_prefix(match != replacements.end() ? match->first.size() : 1);
  }
}

std::optional<uint64_t> parse_unsigned(std::string_view text, int base) {
  text = trim(text);
  take_prefix(text, "+");
  if (base == 16 && !take_prefix(text, "0x")) take_prefix(text, "0X");
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace hopsum
