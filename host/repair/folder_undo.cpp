// Puts back the files that the last repair replaced, and removes those that it restored.
#include <algorithm>
#include <cstdio>
#include <set>

#include "repair/folder.h"
#include "repair/in_use.h"
#include "repair/modes.h"

namespace hopsum::mend {
namespace {

// False if there is nothing to do, since it was never made or is already undone.
bool undo_replacement(const Replacement& made, const Folder& folder, Job& job) {
  const bool was_missing = made.number == 0;
  if (!job.request.dry_run) made.recover(folder);
  const std::optional<Place> place = folder.find(made.name);
  const std::optional<struct stat> status = place ? place->status() : std::nullopt;
  if (!status && was_missing) return false;
  const Error changed(ErrorKind::kChanged, "it has changed since the repair");
  if (!status) throw Error(changed);

  const std::string path = place->path(), kept = made.kept_path(path);
  const Version now = Version::of(*status);
  const std::optional<FileId> kept_file = was_missing ? std::nullopt : FileId::of(kept);
  const Descriptor file = place->open();
  const bool is_as_written =
      now.looks_unedited_since(made.written) && now.file() != kept_file &&
      (kept_file || !now.is_same_but_for_change_time(made.former)) &&
      job.session.start(job.session.storage().open(path_of(file.get())).source).wait().first(32) == made.digest;
  if (!is_as_written) {
    if (!was_missing && now.is_same_but_for_change_time(made.former)) return false;
    throw Error(changed);
  }
  if (!was_missing && !kept_file)
    throw Error(ErrorKind::kNotFound, "its saved copy is gone: " + made.kept_path(made.name));
  check_not_in_use(file.get(), !job.request.dry_run);
  if (job.request.dry_run) return true;
  if (Version::of(FileSystem::of_this_process().status(path, false)) != now) throw Error(changed);
  check_write(was_missing ? unlink(path.c_str()) : rename(kept.c_str(), path.c_str()));
  place->sync();
  return true;
}

}  // namespace

void undo_folder(Job& job) {
  const Folder folder(job.request);
  SavedFile saved = folder.open_saved_file();
  const std::span<const SavedFile::Run> runs = saved.last_repair();
  if (runs.empty()) throw nothing_to_undo(saved.path());
  FolderHistory history(saved, runs);
  std::ranges::reverse(history.replacements);
  std::ranges::stable_sort(history.replacements, {}, &Replacement::name);

  // A killed run may have recorded what a later one did.
  std::set<std::pair<std::string, uint32_t>> seen;
  for (const Replacement& made : history.replacements) {
    if (!seen.emplace(made.name, made.number).second) continue;
    ++job.totals.checked_files;
    try {
      if (undo_replacement(made, folder, job)) job.tell({RepairEvent::Kind::kUndone, made.name}, made.former.size());
    } catch (const Error& error) {
      if (error.ends_the_job()) throw;
      job.tell({RepairEvent::Kind::kLeft, made.name, {}, error});
    }
  }
  if (!history.is_whole)
    job.listener.on_failure(saved.path(), {ErrorKind::kIo, "a part of it is damaged, and is not undone"});
  job.totals.ok = job.totals.left == 0 && history.is_whole;
  if (job.request.dry_run) return;
  folder.remove_folders(history.made_folders);
  if (job.totals.ok) saved.cut_off(runs[0].offset);
}

}  // namespace hopsum::mend
