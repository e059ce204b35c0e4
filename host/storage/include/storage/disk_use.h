#pragma once

#include <cstdint>

#include "input/file_system.h"

namespace hopsum {

// How a file is stored.
struct DiskUse {
  // What deleting this name would free: no holes, no shared extents, and nothing if the file has other names.
  uint64_t own_bytes = 0;

  // Its file system may show a file that another one stores, as overlay, FUSE and network mounts do.
  bool may_be_a_view = true;

  // The defaults, if it cannot be looked at.
  static DiskUse of(const std::string& path, const FileSystem& files);
};

// As `may_be_a_view`. Such a file system also depends on a server or a process that may die.
bool is_on_a_view(int descriptor);

}  // namespace hopsum
