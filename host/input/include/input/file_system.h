#pragma once

#include <sys/stat.h>

#include <string_view>

#include "input/descriptor.h"

namespace hopsum {

// Turns names into descriptors: as this process sees them, or within a daemon's roots. Paths may be of any length.
// Thread-safe. Errors leave the name to the caller.
class FileSystem {
 public:
  static const FileSystem& of_this_process();

  virtual ~FileSystem() = default;

  // Empty on failure, with errno set. Even with O_NONBLOCK it waits for a lease to be given up.
  Descriptor try_open(const std::string& path, int flags) const;
  Descriptor open(const std::string& path, int flags) const;

  struct stat status(const std::string& path, bool follows_link = true) const;
  std::string read_link(const std::string& path) const;

  virtual Error error_of(int number) const { return system_error(number); }

 protected:
  virtual Descriptor open_once(const std::string& path, int flags) const;
};

// Opens `path`, relative to `folder`, with `open_at`. A path longer than PATH_MAX is opened in several steps.
Descriptor open_in_steps(int folder, std::string_view path, int flags, int (*open_at)(int, const char*, int));

// Absolute, and free of links, "." and "..". A relative path starts at `real_folder`, or else at the working folder.
std::string real_path(const std::string& path, std::string real_folder = "");

inline std::string with_slash(const std::string& folder) { return folder.ends_with('/') ? folder : folder + '/'; }

// With its slash, or empty if `path` has no folder. A slash at the end of `path` does not count.
inline std::string_view folder_above(std::string_view path) {
  return path.substr(0, path.substr(0, path.size() - 1).rfind('/') + 1);
}

}  // namespace hopsum
