// Decides which of a manifest's files may be written, and has them replaced.
#include <algorithm>

#include "repair/file_replacement.h"
#include "repair/folder_survey.h"
#include "storage/progress_scope.h"

namespace hopsum::mend {
namespace {

// Small files spend their time waiting for syncs and servers. A large one goes alone, since a disk may seek. So
// does one with hard links, whose lock another of its names would meet.
constexpr size_t kFilesAtOnce = 16, kFilesInGroup = 256;
constexpr uint64_t kLargeFileSize = uint64_t{32} << 20;

class FolderRepair {
 public:
  explicit FolderRepair(Job& job) : job_(job) {}

  void run() {
    const FolderHistory history(saved_, saved_.unfinished_repair());
    if (!request_.dry_run) {
      for (const Replacement& begun : history.replacements) recover(begun);
    }
    shop_.made_folders = history.made_folders;
    saved_.prepare_run({{SavedFile::kFolderRun, {}}});

    survey_.emplace(job_, folder_);
    job_.totals.checked_files = survey_->size();
    std::vector<size_t> wanted = choose();
    if (!request_.assumes_mounted) leave_out_absent_drives(wanted);
    plan(wanted);
    if (!tasks_.empty()) replace_all(survey_->find_in_sources(wanted, job_.listener));

    job_.totals.ok = job_.totals.left == 0 && (!request_.dry_run || tasks_.empty());
    if (request_.dry_run) return;
    folder_.remove_folders(shop_.made_folders);
    if (saved_.end_run(job_.totals.ok)) job_.totals.saved_path = saved_.path();
  }

 private:
  // One file, and the listed names that lead to it.
  struct Task {
    std::string place;
    std::vector<size_t> indices;
    uint64_t size = 0, other_links = 0;
    std::optional<ReplacedFile> result = {};
    std::optional<Error> error = {};
  };

  const UpdateEntry& file(size_t index) const { return survey_->files[index]; }

  void recover(const Replacement& begun) {
    try {
      begun.recover(folder_);
    } catch (const WriteError& error) {
      throw error.about(begun.name);
    } catch (const Error& error) {
      job_.listener.on_note(error.about(begun.name).what(), {});
    }
  }

  void leave(size_t index, const Error& error) {
    job_.tell({RepairEvent::Kind::kLeft, survey_->name_of(index), {}, error});
  }

  std::vector<size_t> choose() {
    std::vector<size_t> wanted;
    bool has_doubt = false;
    for (size_t index = 0; index < survey_->size(); ++index) {
      const Status status = file(index).status;
      if (status == Status::kUnreadable) {
        leave(index, survey_->errors.at(index));
      } else if (status == Status::kMissing && !request_.restores_missing) {
        leave(index, {ErrorKind::kNotFound, "it is missing", remedy::kRestoreMissing});
      } else if (status == Status::kChanged && !request_.syncs) {
        const char* why = survey_->lacks_record(index)
                              ? "it differs, and may have been edited, since its size and time were never recorded"
                              : "it differs, and has been edited since the manifest was updated";
        leave(index, {ErrorKind::kChanged, why, remedy::kSync});
        has_doubt = has_doubt || survey_->lacks_record(index);
      } else if (status != Status::kUnchanged) {
        wanted.push_back(index);
      }
    }
    if (has_doubt) {
      job_.listener.on_note(
          "only an update of the manifest records the sizes and times that tell damage from an edit, so run one once "
          "the files are right",
          {});
    }
    return wanted;
  }

  void leave_out_absent_drives(std::vector<size_t>& wanted) {
    std::set<std::string> made;
    for (const std::string& name : shop_.made_folders) made.insert(with_slash(folder_.path() + name));
    const std::map<size_t, std::string> absent = find_absent_drives(*survey_, wanted, made, job_.session.storage());
    for (const auto& [index, folder] : absent)
      leave(index, {ErrorKind::kIo, "the drive at " + folder + " seems not to be mounted", remedy::kAssumeMounted});
    std::erase_if(wanted, [&](size_t index) { return absent.contains(index); });
  }

  // Links may make one file of several listed names. It is written only if they all ask for the same.
  void plan(const std::vector<size_t>& wanted) {
    std::set<FileId> ids;
    for (const size_t index : wanted) {
      if (file(index).read) ids.insert(file(index).read->version->file());
    }
    std::map<std::string, size_t> right_as_it_is;
    for (size_t index = 0; index < survey_->size() && !ids.empty(); ++index) {
      if (file(index).status != Status::kUnchanged || !ids.contains(file(index).read->version->file())) continue;
      right_as_it_is.emplace(folder_.locate(file(index).name).value_or(""), index);
    }
    std::map<std::string, size_t> task_numbers;
    for (const size_t index : wanted) {
      try {
        const std::optional<std::string> place = folder_.locate(file(index).name);
        if (!place) refuse("a link leads from it to outside the folder " + folder_.path());
        const auto conflict = [&](size_t other) {
          refuse("a link makes it one file with " + survey_->name_of(other) + ", which has another digest");
        };
        if (right_as_it_is.contains(*place)) conflict(right_as_it_is[*place]);
        if (!task_numbers.contains(*place)) {
          tasks_.push_back(task_for(*place, file(index)));
          task_numbers[*place] = tasks_.size() - 1;
        }
        std::vector<size_t>& indices = tasks_[task_numbers[*place]].indices;
        if (!indices.empty() && file(indices[0]).listed.digest != file(index).listed.digest) conflict(indices[0]);
        indices.push_back(index);
      } catch (const Error& error) {
        leave(index, error);
      }
    }
  }

  Task task_for(const std::string& name, const UpdateEntry& entry) const {
    const std::optional<Place> place = folder_.find(name);
    const std::optional<struct stat> status = place ? place->status() : std::nullopt;
    const uint64_t size = entry.listed.version ? entry.listed.version->size() : status ? status->st_size : 0;
    return {name, {}, size, status ? status->st_nlink - 1 : 0};
  }

  void replace_all(const SourceFolders& sources) {
    uint64_t total = 0;
    for (const Task& task : tasks_) total += task.size;
    const ProgressScope progress(job_.session, (request_.dry_run ? 1 : 2) * total);  // it is copied, and read back
    for (std::span<Task> rest = tasks_; !rest.empty();) {
      const auto goes_alone = [](const Task& task) { return task.size >= kLargeFileSize || task.other_links > 0; };
      const std::span<Task> some = rest.first(std::min(rest.size(), kFilesInGroup));
      const std::span<Task> group =
          some.first(std::max<size_t>(std::ranges::find_if(some, goes_alone) - some.begin(), 1));
      rest = rest.subspan(group.size());
      job_.listener.on_waiting();
      side_by_side(group.size(), kFilesAtOnce, [&](size_t at) { replace(group[at], sources); });
      for (const Task& task : group) report(task);
      job_.session.check_not_cancelled();
    }
  }

  void replace(Task& task, const SourceFolders& sources) {
    WantedFile wanted{task.place, file(task.indices[0]), survey_->layout_of(task.indices[0]), {}};
    for (const size_t index : task.indices)
      std::ranges::copy(sources.copies_of(index), std::back_inserter(wanted.copies));
    try {
      job_.session.check_not_cancelled();
      task.result = replace_file(shop_, wanted);
    } catch (const Error& error) {
      task.error = error;
    }
  }

  void report(const Task& task) {
    for (const size_t index : task.indices) {
      if (task.error) {
        if (task.error->kind() != ErrorKind::kCancelled) leave(index, *task.error);
        continue;
      }
      const std::string& name = survey_->name_of(index);
      const auto kind = file(index).read ? RepairEvent::Kind::kRepaired : RepairEvent::Kind::kRestored;
      job_.tell({kind, name, {}, {}, task.result->source, task.result->saved_as},
                index == task.indices[0] ? task.result->size : 0);
      if (task.other_links > 0) note_links(name, task.other_links);
    }
    const auto is_own_name = [&](size_t index) { return file(index).name == folder_.path() + task.place; };
    if (!task.error && std::ranges::none_of(task.indices, is_own_name)) {
      job_.listener.on_note(survey_->name_of(task.indices[0]) + ": a link leads from it to " + task.place +
                                ", so that is the file to be written",
                            {});
    }
  }

  void note_links(const std::string& name, uint64_t count) {
    const std::string links = std::to_string(count) + (count == 1 ? " other hard link" : " other hard links");
    job_.listener.on_note(
        name + ": the old file has " + links + ", where its content stays unless that is repaired too", {});
  }

  Job& job_;
  const RepairRequest& request_ = job_.request;
  const Folder folder_{request_};
  SavedFile saved_ = folder_.open_saved_file();
  Workshop shop_{job_.session, request_, folder_, saved_};
  std::optional<FolderSurvey> survey_;
  std::vector<Task> tasks_;
};

}  // namespace

void repair_folder(Job& job) { FolderRepair(job).run(); }

}  // namespace hopsum::mend
