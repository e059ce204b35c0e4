// Tells when two names lead to one file. Overlay, FUSE and network mounts show a file under a device number of their
// own, which is called a view here.
#pragma once

#include <map>
#include <tuple>

#include "input/version.h"

namespace hopsum {

// The same for all names of one file on one mount, and for all views of one file.
using FileKey = std::tuple<uint64_t, uint64_t, uint64_t, int64_t>;
FileKey key_on_one_mount(const Version& version);
FileKey key_of_all_views(const Version& version);

// Files that are known to have the same content, so that weaker signs show one to be a view of another.
class EqualFiles {
 public:
  // It does not copy `path`.
  void add(const std::string& path, const Version& version);

  // The path of a file on another device that this may be a view of, or null.
  const std::string* find_original(const Version& view) const;

 private:
  struct Device {
    std::map<uint32_t, const std::string*> by_inode;
    std::multimap<int64_t, std::pair<const std::string*, Version>> by_second;  // of the last change
  };

  std::map<uint64_t, Device> devices_;
};

}  // namespace hopsum
