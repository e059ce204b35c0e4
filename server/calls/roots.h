#pragma once

#include <filesystem>
#include <vector>

#include "input/file.h"

namespace hopsum::server {

// The folders, files and block devices that the daemon may read for its clients.
class Roots {
 public:
  explicit Roots(const std::vector<std::string>& paths = {});

  // Opens a regular file beneath a root, or a root that is itself a file or a block device. The kernel does the
  // resolving, so "..", a link or a rename cannot lead out. Every path outside gives the same error.
  std::shared_ptr<File> open(const std::string& path) const;

 private:
  struct Root {
    std::filesystem::path name;
    std::shared_ptr<Descriptor> handle;
    bool is_folder;
  };

  std::vector<Root> roots_;
};

}  // namespace hopsum::server
