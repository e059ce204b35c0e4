#pragma once

#include <string_view>

namespace hopsum::dedup {

// Throws with the name of the format if a file that starts so is compressed, packed or UTF-16, and so has no lines.
void require_plain_text(std::string_view start);

}  // namespace hopsum::dedup
