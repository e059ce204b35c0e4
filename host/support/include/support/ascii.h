// Cutting, matching and reading ASCII text, whatever the locale.
//
// Abseil has these too, but loading its shared libraries would add a third to the time that hopsum takes to start.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

namespace hopsum {

// Without white space at that end, or at both.
std::string_view trim_start(std::string_view text);
std::string_view trim_end(std::string_view text);
inline std::string_view trim(std::string_view text) { return trim_start(trim_end(text)); }

// Takes `prefix` off `text`, if it starts with it.
bool take_prefix(std::string_view& text, std::string_view prefix);

// The runs of characters that are not among the `separators`. None is empty.
std::vector<std::string_view> split_words(std::string_view text, std::string_view separators);

std::string to_lower(std::string_view text);

// In one pass, so what has been put in is not replaced again. The first pair that matches at a place is used.
std::string replace_all(std::string_view text,
                        std::initializer_list<std::pair<std::string_view, std::string_view>> replacements);

// Nothing unless all of `text` is a number that fits. White space around it and a plus are allowed, and 0x in base 16.
std::optional<uint64_t> parse_unsigned(std::string_view text, int base = 10);

}  // namespace hopsum
