#include "storage/absent_drives.h"

#include "hopsum/remedies.h"

namespace hopsum {
namespace {

// Saved for a folder that was already empty when it was first seen, though files are listed in it.
constexpr Version::Stamp kSeenOnlyBare{.size = 1};

}  // namespace

void AbsentDrives::note(const WalkEntry& entry) {
  if (entry.kind == WalkEntry::Kind::kFolderEnd) return open_.pop_back();
  if (!open_.empty() && entry.kind != WalkEntry::Kind::kFiltered) open_.back()->is_empty = false;
  if (entry.kind == WalkEntry::Kind::kFolder)
    open_.push_back(&(folders_[with_slash(entry.path)] = {entry.version, entry.mount_born_ns}));
}

void AbsentDrives::note_survivor(const Version& saved, const Version& now) {
  if (saved.file().inode == now.file().inode || saved.stamp().modified_ns == now.stamp().modified_ns)
    devices_met_.insert(saved.file().device);
}

void AbsentDrives::note_unchanged(std::string_view path) {
  for (std::string_view above = folder_above(path); !above.empty(); above = folder_above(above)) {
    const auto folder = folders_.find(above);
    if (folder == folders_.end() || std::exchange(folder->second.has_unchanged_file, true)) return;
  }
}

// Null if there is none, or if the folder was seen only bare and its files are back.
const Version* AbsentDrives::saved_version_of(std::string_view folder) const {
  const auto old = saved_folders.find(folder);
  if (old == saved_folders.end()) return nullptr;
  const auto now = old->second.stamp() == kSeenOnlyBare ? folders_.find(folder) : folders_.end();
  return now != folders_.end() && now->second.has_unchanged_file ? nullptr : &old->second;
}

// Its saved size is then 1. Older kernels and releases show it only by a change of device.
bool AbsentDrives::was_mount_point(std::string_view folder) const {
  const Version *old = saved_version_of(folder), *outer = saved_version_of(folder_above(folder));
  return old != nullptr && (old->size() == 1 || (outer != nullptr && old->file().device != outer->file().device));
}

// A folder that is now another, and has lost the file system that it had. Of the top one, a change of device must do.
std::optional<std::string_view> AbsentDrives::former_mount_above(std::string_view path) const {
  for (std::string_view above = folder_above(path); !above.empty(); above = folder_above(above)) {
    const auto found = folders_.find(above), outer = folders_.find(folder_above(above));
    const Version* old = saved_version_of(above);
    if (found == folders_.end() || old == nullptr) continue;
    const Folder& now = found->second;
    const FileId is = now.version.file(), was = old->file();
    const bool is_top = outer == folders_.end();
    const bool is_mounted = now.mount_born_ns || (!is_top && is.device != outer->second.version.file().device);
    if (is.inode != was.inode && ((was_mount_point(above) && !is_mounted) || (is_top && is.device != was.device)))
      return above;
    // The top folders of two disks have the same inode. Their birth times alone would mislead, since exFAT gives the
    // time of mounting.
    const int64_t born = now.mount_born_ns.value_or(0), was_born = old->stamp().modified_ns;
    if (born != 0 && was_born != 0 && born != was_born && !now.has_unchanged_file) return above;
  }
  return std::nullopt;
}

std::optional<std::string_view> AbsentDrives::mount_point_of(std::string_view path,
                                                             const std::optional<Version>& saved) const {
  if (const std::optional<std::string_view> former = former_mount_above(path)) return former;
  std::string_view above = folder_above(path);
  while (!above.empty() && !folders_.contains(above)) above = folder_above(above);
  if (above.empty()) return std::nullopt;
  const Folder& now = folders_.find(above)->second;
  const FileId is = now.version.file();
  const Version* old = saved_version_of(above);
  if (old == nullptr) {
    const bool was_elsewhere =
        saved && saved->file().device != is.device && !devices_met_.contains(saved->file().device);
    return now.is_empty || was_elsewhere ? std::optional(above) : std::nullopt;
  }
  // Devices are numbered afresh at each boot, so it is the inode that tells one folder from another.
  if (const FileId was = old->file();
      was.inode != is.inode && (now.is_empty || was.device != is.device || was_mount_point(above)))
    return above;
  for (std::string_view gone = folder_above(path); gone != above; gone = folder_above(gone)) {
    if (was_mount_point(gone)) return gone;
  }
  return std::nullopt;
}

void AbsentDrives::keep(std::string_view path) {
  for (std::string_view above = folder_above(path); !above.empty(); above = folder_above(above)) {
    if (!kept_folders_.emplace(above).second) return;
  }
}

AbsentDrives::Folders AbsentDrives::folders_to_save() const {
  Folders folders;
  for (const auto& [path, folder] : folders_) {
    const FileId id = folder.version.file();
    const Version::Stamp stamp{id.device, id.inode, folder.mount_born_ns ? 1U : 0U, folder.mount_born_ns.value_or(0)};
    if (!kept_folders_.contains(path)) {
      folders.emplace(path, stamp);
    } else if (folder.is_empty && !saved_folders.contains(path)) {
      folders.emplace(path, kSeenOnlyBare);
    }
  }
  for (const auto& [path, version] : saved_folders) {
    if (kept_folders_.contains(path)) folders.emplace(path, version);
  }
  return folders;
}

Error AbsentDrives::failure(uint64_t kept_entries) {
  const std::string entries = kept_entries == 1 ? "1 entry is" : std::to_string(kept_entries) + " entries are";
  return {ErrorKind::kIo, "its drive seems not to be mounted, so " + entries + " kept", remedy::kDropAbsent};
}

}  // namespace hopsum
