#pragma once

#include <filesystem>
#include <vector>

#include "input/file.h"

namespace hopsum::server {

// The folders, files and block devices that the daemon may read for its clients.
//
// It opens only folders and regular files beneath a root, and a root that is itself a file or a block device. The
// kernel does the resolving, so "..", a link or a rename cannot lead out. Every path outside gives the same error.
//
// A root may also be a bucket or a prefix in one. Those are only kept here, for Context::storage.
//
// A root is open only while a call uses it, so that its drive can be unmounted. Each time that it is opened, it must be
// the very file or folder that the daemon started with.
class Roots : public FileSystem {
 public:
  explicit Roots(const std::vector<std::string>& paths = {});

  std::shared_ptr<File> open_file(const std::string& path, Caching caching = Caching::kAuto) const {
    return File::open(path, NameOrigin::kGiven, caching, *this);
  }

  // The same for paths that start with `folder` and that a walk found, with the root looked up only once.
  std::unique_ptr<FileSystem> for_walk_of(const std::string& folder) const;

  Error error_of(int number) const override;

  const std::vector<std::string>& in_buckets() const { return in_buckets_; }

 private:
  struct Root {
    std::filesystem::path name;
    std::string identity;  // of what had this name when the daemon started
    bool is_folder;
  };
  struct Found {
    Descriptor folder{};     // the root, if that is a folder
    size_t prefix_size = 0;  // of the root's name in the path
    Descriptor handle{};     // O_PATH; if there is none, errno says why
  };

  Found find(const std::string& path, int flags) const;
  Descriptor open_once(const std::string& path, int flags) const override;

  std::vector<Root> roots_;
  std::vector<std::string> in_buckets_;
};

}  // namespace hopsum::server
