// One folder's entries, as a walk takes them.
#pragma once

#include "storage/walker.h"

namespace hopsum {

struct FolderContents {
  struct Child {
    std::string name;  // a folder's ends in a slash, so that sorting names sorts whole paths
    WalkEntry::Kind kind;
    bool is_linked = false;
    Version version = {};
    std::string why = {}, target = {};
    ErrorKind failure = ErrorKind::kIo;
    bool leads_outside = false;  // a link, and that is its failure
  };

  std::vector<Child> children;
  Version version;
  std::string error;
  ErrorKind failure = ErrorKind::kIo;
  std::optional<int64_t> mount_born_ns = {};
};

// Thread-safe.
class FolderReader {
 public:
  FolderReader(const std::string& top, WalkOptions options, const FileSystem& files);

  // `path` is the top or lies under it.
  FolderContents list(const std::string& path, bool follows_link) const;

  std::string_view relative(std::string_view path) const { return path.substr(std::min(prefix_size_, path.size())); }

 private:
  FolderContents::Child classify(int folder, const std::string& prefix, const char* name, unsigned char type) const;
  void resolve_link(const std::string& path, FolderContents::Child& child, bool& is_folder) const;
  bool is_reached_anyway(const std::string& link, bool is_folder) const;

  const WalkOptions options_;
  const FileSystem& files_;
  const size_t prefix_size_;
  std::string real_prefix_;
};

}  // namespace hopsum
