#include "storage/absent_drives.h"

#include "hopsum/remedies.h"

namespace hopsum {

void AbsentDrives::note(const WalkEntry& entry) {
  if (entry.kind == WalkEntry::Kind::kFolderEnd) return open_.pop_back();
  if (!open_.empty() && entry.kind != WalkEntry::Kind::kFiltered) open_.back()->is_empty = false;
  if (entry.kind == WalkEntry::Kind::kFolder)
    open_.push_back(&(folders_[with_slash(entry.path)] = {entry.version, entry.is_mount_point}));
}

void AbsentDrives::note_survivor(const Version& saved, const Version& now) {
  if (saved.file().inode == now.file().inode || saved.stamp().modified_ns == now.stamp().modified_ns)
    devices_met_.insert(saved.file().device);
}

// Its saved size is then 1. Older kernels and releases show it only by a change of device.
bool AbsentDrives::was_mount_point(std::string_view folder) const {
  const auto old = saved_folders.find(folder), outer = saved_folders.find(folder_above(folder));
  return old != saved_folders.end() &&
         (old->second.size() == 1 ||
          (outer != saved_folders.end() && old->second.file().device != outer->second.file().device));
}

// A folder that is now another, and has lost the file system that it had. Of the top one, a change of device must do.
std::optional<std::string_view> AbsentDrives::former_mount_above(std::string_view path) const {
  for (std::string_view above = folder_above(path); !above.empty(); above = folder_above(above)) {
    const auto now = folders_.find(above), outer = folders_.find(folder_above(above));
    const auto old = saved_folders.find(above);
    if (now == folders_.end() || old == saved_folders.end()) continue;
    const FileId is = now->second.version.file(), was = old->second.file();
    const bool is_top = outer == folders_.end();
    const bool is_mounted = now->second.is_mount_point || (!is_top && is.device != outer->second.version.file().device);
    if (is.inode != was.inode && ((was_mount_point(above) && !is_mounted) || (is_top && is.device != was.device)))
      return above;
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
  const auto old = saved_folders.find(above);
  if (old == saved_folders.end()) {
    const bool was_elsewhere =
        saved && saved->file().device != is.device && !devices_met_.contains(saved->file().device);
    return now.is_empty || was_elsewhere ? std::optional(above) : std::nullopt;
  }
  // Devices are numbered afresh at each boot, so it is the inode that tells one folder from another.
  if (const FileId was = old->second.file();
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
    if (!kept_folders_.contains(path))
      folders.emplace(path, Version({id.device, id.inode, folder.is_mount_point ? 1U : 0U}));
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
