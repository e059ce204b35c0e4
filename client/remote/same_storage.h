#pragma once

#include "remote/retry.h"

namespace hopsum::remote {

// Throws if the daemons see separate copies of these absolute paths. Each file is read on only one daemon, so damage in
// another's copy would go unseen. It compares a sample of the paths, on the daemons that answer.
void check_same_storage(Fleet& fleet, const std::vector<std::string>& paths);

// The paths in the `files` of a request.
template <class Files>
std::vector<std::string> paths_in(const Files& files, const std::string& prefix = "") {
  std::vector<std::string> paths;
  for (const auto& file : files) paths.push_back(prefix + file.path());
  return paths;
}

}  // namespace hopsum::remote
