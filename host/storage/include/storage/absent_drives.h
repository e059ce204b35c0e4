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

  // These take each entry of this run's walks, the saved version of each name that is still there, and the path of each
  // file that is still as it was.
  void note(const WalkEntry& entry);
  void note_survivor(const Version& saved, const Version& now);
  void note_unchanged(std::string_view path);

  // The rest are for after the walks. This one gives the folder above `path` from which a drive has gone, if any. The
  // file that is there now is then not the one that was saved.
  std::optional<std::string_view> former_mount_above(std::string_view path) const;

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
    std::optional<int64_t> mount_born_ns;
    bool is_empty = true, has_unchanged_file = false;
  };

  const Version* saved_version_of(std::string_view folder) const;
  bool was_mount_point(std::string_view folder) const;

  std::map<std::string, Folder, std::less<>> folders_;
  std::vector<Folder*> open_;
  std::set<uint64_t> devices_met_;  // by their saved numbers
  std::set<std::string, std::less<>> kept_folders_;
};

}  // namespace hopsum
