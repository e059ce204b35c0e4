#pragma once

#include <string>
#include <vector>

namespace hopsum {

// Whether one of the shell patterns matches this entry itself, by the rules of Filter.
bool any_matches(const std::vector<std::string>& patterns, const std::string& relative, bool is_folder);

}  // namespace hopsum
