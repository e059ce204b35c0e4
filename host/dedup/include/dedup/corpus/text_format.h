#pragma once

#include <string_view>

namespace hopsum::dedup {

// The format that this name's suffix stands for, if that is one with no lines. Otherwise null.
const char* packed_format_named_by(std::string_view path);

// Throws with the name of the format if a file that starts so is compressed, packed or UTF-16, and so has no lines,
// or if it only points to data that was never fetched.
void require_plain_text(std::string_view path, std::string_view start);

// Whether it has more control characters than any text does.
bool looks_binary(std::string_view start);

}  // namespace hopsum::dedup
