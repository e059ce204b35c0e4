#include "hopsum/filter.h"

#include <fnmatch.h>

#include <algorithm>

#include "storage/patterns.h"

namespace hopsum {

bool any_matches(const std::vector<std::string>& patterns, const std::string& relative, bool is_folder) {
  return std::ranges::any_of(patterns, [&](std::string pattern) {
    if (pattern.ends_with('/')) {
      if (!is_folder) return false;
      pattern.pop_back();
    }
    if (pattern.find('/') == std::string::npos)
      return fnmatch(pattern.c_str(), &relative[relative.rfind('/') + 1], 0) == 0;
    const size_t start = pattern.starts_with("./") ? 2 : pattern.starts_with('/') ? 1 : 0;
    return fnmatch(&pattern[start], relative.c_str(), FNM_PATHNAME) == 0;
  });
}

namespace {

bool any_matches_a_folder_of(const std::vector<std::string>& patterns, const std::string& relative) {
  for (size_t slash = relative.find('/'); !patterns.empty() && slash != std::string::npos;
       slash = relative.find('/', slash + 1)) {
    if (any_matches(patterns, relative.substr(0, slash), true)) return true;
  }
  return false;
}

// Whether a pattern names something below this folder by its path.
bool any_reaches_under(const std::vector<std::string>& patterns, const std::string& folder) {
  return !folder.empty() && std::ranges::any_of(patterns, [&](const std::string& pattern) {
    for (size_t slash = 0; (slash = pattern.find('/', slash + 1)) < pattern.size() - 1;) {
      const std::string start = pattern.substr(0, slash);
      if (any_matches({start.starts_with('/') || start.starts_with("./") ? start : '/' + start}, folder, true))
        return true;
    }
    return false;
  });
}

}  // namespace

bool Filter::excludes_it(const std::string& relative, bool is_folder) const {
  return any_matches(excludes, relative, is_folder);
}

bool Filter::admits(const std::string& relative, bool is_folder) const {
  return !excludes_it(relative, is_folder) &&
         (is_folder || includes.empty() || any_matches(includes, relative, false) ||
          any_matches_a_folder_of(includes, relative));
}

bool Filter::admits_with_its_folders(const std::string& relative, bool is_folder) const {
  return !any_matches_a_folder_of(excludes, relative) && admits(relative, is_folder);
}

bool Filter::tells_apart(const std::string& link, const std::string& target) const {
  const bool is_link_included = any_matches_a_folder_of(includes, link + '/') || any_reaches_under(includes, link);
  return (is_link_included && !any_matches_a_folder_of(includes, target + '/')) ||
         (any_reaches_under(excludes, target) && !any_reaches_under(excludes, link));
}

}  // namespace hopsum
