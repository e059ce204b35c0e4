#pragma once

#include <string>
#include <vector>

namespace hopsum {

// Shell patterns. One with no slash is matched against an entry's own name, and any other against its path from the
// folder walked. An excluded folder is not entered; if there are includes, a file is kept only if it or a folder
// above it matches one.
struct Filter {
  std::vector<std::string> includes, excludes;

  bool is_empty() const { return includes.empty() && excludes.empty(); }
  bool excludes_it(const std::string& relative, bool is_folder) const;
  bool admits(const std::string& relative, bool is_folder) const;
  bool admits_with_its_folders(const std::string& relative, bool is_folder = false) const;

  // Whether something under the folder `target` may be left out that would be kept under the name `link`.
  bool tells_apart(const std::string& link, const std::string& target) const;
};

}  // namespace hopsum
