// Shows AbsentDrives only the folders above the wanted files, since a whole walk may take hours.
#include "repair/folder_survey.h"

namespace hopsum::mend {
namespace {

// Notes the folder, and its first entry if it has one.
void note_folder(AbsentDrives& drives, const std::string& path, Engine& engine) {
  using Kind = WalkEntry::Kind;
  bool has_entered = false, is_done = false;
  const Visit visit = [&](const WalkEntry& entry) {
    if (is_done || entry.kind == Kind::kFiltered) return;
    is_done = std::exchange(has_entered, true);
    if (entry.kind != Kind::kFolderEnd) drives.note(is_done ? WalkEntry{Kind::kFile, path, ""} : entry);
  };
  for (const auto advance = start_walk(path, {{}, true}, engine, visit); !is_done && advance();) continue;
  drives.note({Kind::kFolderEnd, path, ""});
}

}  // namespace

std::map<size_t, std::string> find_absent_drives(const FolderSurvey& survey, const std::vector<size_t>& wanted,
                                                 const std::set<std::string>& made_folders, Storage& storage) {
  // A damaged file still has its recorded size and time, so its drive is there.
  const auto is_the_listed_file = [](const UpdateEntry& file) {
    return file.status == Status::kUnchanged || file.status == Status::kDamaged;
  };
  AbsentDrives drives;
  drives.saved_folders = survey.saved_folders;
  std::map<std::string, bool, std::less<>> exists;
  std::set<std::string_view> noted;
  for (const size_t index : wanted) {
    if (is_the_listed_file(survey.files[index])) continue;
    bool is_innermost = true;
    for (std::string_view above = folder_above(survey.files[index].name); !above.empty(); above = folder_above(above)) {
      const auto [folder, is_new] = exists.try_emplace(std::string(above));
      if (is_new) folder->second = storage.is_folder(folder->first);
      if (!folder->second) continue;
      if ((std::exchange(is_innermost, false) || drives.saved_folders.contains(above)) && noted.insert(above).second)
        note_folder(drives, folder->first, storage.engine());
    }
  }
  for (const UpdateEntry& file : survey.files) {
    if (!is_the_listed_file(file)) continue;
    if (file.listed.version) drives.note_survivor(*file.listed.version, *file.read->version);
    // It takes the folders from the innermost on, and only some were noted.
    std::string_view path = file.name;
    while (!path.empty() && !noted.contains(folder_above(path))) path = folder_above(path);
    if (!path.empty()) drives.note_unchanged(path);
  }

  std::map<size_t, std::string> absent;
  for (const size_t index : wanted) {
    const UpdateEntry& file = survey.files[index];
    if (is_the_listed_file(file)) continue;
    const std::optional<std::string_view> folder = file.status == Status::kMissing
                                                       ? drives.mount_point_of(file.name, file.listed.version)
                                                       : drives.former_mount_above(file.name);
    if (folder && !made_folders.contains(std::string(*folder))) absent.emplace(index, *folder);
  }
  return absent;
}

}  // namespace hopsum::mend
