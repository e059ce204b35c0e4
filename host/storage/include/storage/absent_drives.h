#pragma once

#include <map>
#include <set>

#include "storage/walker.h"

namespace hopsum {

// Tells files that were deleted from files whose drive is not mounted, so that an update does not drop the latter.
class AbsentDrives {
 public:
  using Folders = std::map<std::string, Version, std::less<>>;  // each path ends in a slash

  // What the last run's `folders_to_save` gave. Without it, fewer signs can be read.
  Folders saved_folders;

  // Takes each entry of this run's walks, and the saved version of each file that is still there.
  void note(const WalkEntry& entry);
  void note_survivor(const Version& saved, const Version& now);

  // Whether a drive has gone from a folder above `path`, so that the file there now is not the one that was saved.
  bool is_in_bare_mount_point(std::string_view path) const { return former_mount_above(path).has_value(); }

  // For a file that the walks did not find: the folder that is left of its drive, if that seems not to be mounted.
  std::optional<std::string_view> mount_point_of(std::string_view path, const std::optional<Version>& saved) const;

  // The file's entry stays, so the next run must find the same signs.
  void keep(std::string_view path);
  Folders folders_to_save() const;

  // What to report about a mount point.
  static Error failure(uint64_t kept_entries);

 private:
  struct Folder {
    Version version;
    bool is_mount_point = false, is_empty = true;
  };

  bool was_mount_point(std::string_view folder) const;
  std::optional<std::string_view> former_mount_above(std::string_view path) const;

  std::map<std::string, Folder, std::less<>> folders_;
  std::vector<Folder*> open_;
  std::set<uint64_t> devices_met_;  // by their saved numbers
  std::set<std::string, std::less<>> kept_folders_;
};

}  // namespace hopsum
