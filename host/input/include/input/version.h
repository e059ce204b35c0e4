#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace hopsum {

// Which file a name leads to.
struct FileId {
  uint64_t device = 0, inode = 0;

  static std::optional<FileId> of(const std::string& path);  // "-" is standard input
  static std::optional<FileId> of(int descriptor);
  auto operator<=>(const FileId&) const = default;
};

// Tells one state of one file from any other, without reading it. Jobs keep a version and ask it questions. Only
// storage, and code that writes a version to a file or a message, looks at its stamp.
class Version {
 public:
  struct Stamp {
    uint64_t device = 0, inode = 0, size = 0;
    int64_t modified_ns = 0, changed_ns = 0;

    auto operator<=>(const Stamp&) const = default;
  };

  Version() = default;  // unknown
  explicit Version(const Stamp& stamp) : stamp_(stamp) {}
  static Version of(const struct stat& status);

  const Stamp& stamp() const { return stamp_; }
  uint64_t size() const { return stamp_.size; }
  FileId file() const { return {stamp_.device, stamp_.inode}; }

  // Whether any change from `now_ns` on would show as another version. One within the same clock tick might not.
  bool was_settled_at(int64_t now_ns) const;

  // The same, but never settled and equal to no file's, so that no later run takes it for proof of the content.
  Version untrusted() const { return Version({stamp_.device, stamp_.inode, size(), stamp_.modified_ns, INT64_MAX}); }

  // Whether its size and modification time are those of `earlier`, even in a copy that keeps coarser times.
  bool looks_unedited_since(const Version& earlier) const;
  bool looks_cut_short_since(const Version& earlier) const {
    return size() < earlier.size() && stamp_.modified_ns == earlier.stamp_.modified_ns;
  }
  bool is_newer_than(const Version& other) const { return stamp_.modified_ns > other.stamp_.modified_ns; }

  // Another mount or another machine may number the device otherwise, so these leave it out.
  Version on_any_mount() const { return Version({0, stamp_.inode, size(), stamp_.modified_ns, stamp_.changed_ns}); }
  bool is_same_on_any_mount(const Version& other) const { return on_any_mount() == other.on_any_mount(); }
  bool is_same_but_for_change_time(const Version& other) const {
    return stamp_.inode == other.stamp_.inode && size() == other.size() &&
           stamp_.modified_ns == other.stamp_.modified_ns;
  }

  auto operator<=>(const Version&) const = default;

 private:
  Stamp stamp_{};
};

// The clock that file times come from.
int64_t file_clock_ns();

}  // namespace hopsum
