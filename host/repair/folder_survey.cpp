#include "repair/folder_survey.h"

#include <algorithm>
#include <filesystem>

#include "manifest/file_versions.h"
#include "manifest/function_guess.h"
#include "manifest/list_loader.h"
#include "manifest/respelling.h"
#include "storage/progress_scope.h"
#include "support/url.h"

namespace hopsum::mend {
namespace {

// A list is read whole or not at all, so its faults are all that can come.
class ListFaults : public ManifestListener {
 public:
  explicit ListFaults(Listener& listener) : listener_(listener) {}

  void on_finding(const Finding& finding) override {
    if (finding.error) listener_.on_failure("", *finding.error);
  }
  void on_note(const std::string& message, std::string_view remedy) override { listener_.on_note(message, remedy); }

 private:
  Listener& listener_;
};

}  // namespace

FolderSurvey::FolderSurvey(Job& job, const Folder& folder) : job_(job), folder_(folder) {
  load();
  place_names();
  if (untagged_size_ > 0) guess_function();
  for (uint32_t number = 0; number < layouts_.size(); ++number) {
    with_error_prefix(list_ + ": line " + std::to_string(layouts_.first_with(number).line), [&] { layouts_[number]; });
  }
  if (untagged_size_ == 0) recall_versions(*layouts_[0].function);
  read_files();
  if (!job.request.into) check_working_folder();
}

// Run from the wrong place, a repair would build a second copy there, and call that a success.
void FolderSurvey::check_working_folder() const {
  const auto is_missing = [](const UpdateEntry& file) { return file.status == Status::kMissing; };
  if (list_ == "-" || is_url(list_) || !std::ranges::all_of(files, is_missing)) return;
  const std::string beside = with_slash(real_path(std::string(folder_above(list_)) + "."));
  const auto lies_beside = [&](const InventoryEntry& entry) { return FileId::of(beside + entry.name).has_value(); };
  if (std::ranges::any_of(listed_.entries, lies_beside)) {
    refuse(list_ + ": nothing was written, since its files are in " + beside + " and not in the working folder",
           remedy::kInto);
  }
}

void FolderSurvey::load() {
  const auto identity_of = [&](const ListedFile& file) {
    if (untagged_size_ == 0 && file.digests[0].tag.empty()) untagged_size_ = file.digests[0].digest.size();
    return std::string(chars_of(Packer().number(layouts_.number_of(file)).raw(claim_of(file)).bytes));
  };
  ListFaults faults(job_.listener);
  Tally tally(faults);
  std::optional<ListedFiles> loaded =
      load_list({list_, job_.request.zero_terminated, policy_.is_plain()}, job_.session, tally, identity_of);
  if (!loaded) refuse(list_ + ": nothing was written, since it has malformed lines");
  listed_ = std::move(*loaded);
  filter_and_sort(listed_, {});
}

const DigestLayout& FolderSurvey::layout_of(size_t index) {
  return layouts_[Unpacker{bytes_of(listed_.entries[index].identity)}.number<uint32_t>()];
}

std::string FolderSurvey::path_for(const std::string& name) const {
  return normal_name(name.starts_with('/') ? name : folder_.path() + name);
}

void FolderSurvey::place_names() {
  for (const InventoryEntry& entry : listed_.entries) {
    const std::string& path = files.emplace_back(path_for(entry.name)).name;
    files.back().listed.digest = copy_of(bytes_of(entry.identity).subspan(sizeof(uint32_t)));
    try {
      if (is_url(entry.name) || (!path.starts_with(folder_.path()) && !folder_.locate(path)))
        refuse("its name leaves the folder " + folder_.path(), remedy::kInto);
    } catch (const Error& error) {
      fail(files.size() - 1, error);
    }
  }
  if (errors.size() == size()) throw errors.at(0).about(name_of(0));
}

void FolderSurvey::fail(size_t index, const Error& error) {
  files[index].status = Status::kUnreadable;
  errors.insert_or_assign(index, error);
}

// The versions file knows it, if there is one. The target's files may all be damaged or missing, so the sources get a
// turn too.
void FolderSurvey::guess_function() {
  const std::vector<Algorithm> candidates = policy_.candidates_for(untagged_size_, list_);
  for (const Algorithm& candidate : candidates) {
    policy_.take_untagged_as(candidate);
    if (recall_versions(*with_error_prefix(list_, [&] { return policy_.function_for("", untagged_size_); }))) return;
  }
  FunctionGuess guess(job_.session, {candidates, untagged_size_});
  std::vector<size_t> sample, owners;
  std::vector<std::string> paths;
  for (size_t index = 0; index < size(); index += size() / FunctionGuess::kFilesAtOnce + 1) {
    if (errors.contains(index)) continue;
    sample.push_back(index);
    paths.push_back(files[index].name);
  }
  const auto try_files = [&](const std::vector<size_t>& indices) {
    const auto is_listed = [&](size_t at, ByteView digest) {
      return chars_of(files[indices[at]].listed.digest).starts_with(chars_of(digest));
    };
    guess.try_files(std::exchange(paths, {}), is_listed, true);
  };
  try_files(sample);
  if (!guess.is_settled() && !sample.empty()) {
    Listener unheard;  // what is wrong with a source is told when it is used
    const SourceFolders sources = find_in_sources(sample, unheard);
    for (const size_t index : sample) {
      for (const SourceFile& copy : sources.copies_of(index)) {
        paths.push_back(copy.path);
        owners.push_back(index);
      }
    }
    try_files(owners);
  }
  is_function_known_ = guess.is_settled();
  policy_.take_untagged_as(guess.likeliest());
}

SourceFolders FolderSurvey::find_in_sources(const std::vector<size_t>& wanted, Listener& listener) const {
  return {storage_, job_.request.sources, listed_, wanted, listener};
}

bool FolderSurvey::recall_versions(const HashFunction& function) {
  if (list_ == "-" || is_url(list_) || !std::filesystem::is_regular_file(list_)) return false;
  return read_file_versions(real_path(list_), function.fingerprint(), [&](const VersionedName& saved) {
    const std::string name = normal_name(std::string(saved.name));
    if (saved.digest.empty()) {
      saved_folders.emplace(with_slash(path_for(name)), saved.version);
      return;
    }
    const auto entry = std::ranges::lower_bound(listed_.entries, name, {}, &InventoryEntry::name);
    if (entry == listed_.entries.end() || entry->name != name) return;
    UpdateEntry& file = files[entry - listed_.entries.begin()];
    if (saved.version == Version()) {
      file.refused_digest = copy_of(saved.digest);
    } else if (std::ranges::equal(saved.digest, file.listed.digest)) {
      file.listed.version = saved.version;
    }
  });
}

void FolderSurvey::take(size_t index, const FileOutcome& outcome) {
  UpdateEntry& file = files[index];
  const std::optional<PathStatus> status = outcome.error ? storage_.find(file.name) : std::nullopt;
  if (!outcome.error) {
    const DigestLayout& layout = layout_of(index);
    file.read = {layout.claim_met_by(outcome.output.first(layout.function->parameters().length), outcome.output.size),
                 outcome.version};
  } else if (outcome.error->kind() == ErrorKind::kNotFound) {
    file.status = Status::kMissing;
  } else if (status && !S_ISREG(status->mode)) {
    fail(index, {ErrorKind::kIo, "it is not a regular file"});
  } else if (status && std::string_view(outcome.error->what()) == system_error(EIO).what()) {
    file.read = {Bytes(file.listed.digest.size() + 1), status->version};  // a bad sector, so it has no digest
  } else {
    fail(index, *outcome.error);
  }
}

void FolderSurvey::read_files() {
  // The names may be respelt meanwhile, so the measuring has its own.
  const ProgressScope progress(job_.session, [&](const std::atomic<bool>& stop) {
    uint64_t total = 0;
    for (size_t index = 0; index < listed_.entries.size() && !stop; ++index) {
      std::error_code unknown;
      const uintmax_t bytes = std::filesystem::file_size(path_for(name_of(index)), unknown);
      total += unknown ? 0 : bytes;
    }
    return total;
  });
  const std::unique_ptr<FileQueue> queue = storage_.queue({job_.request.caching});
  const auto add = [&](size_t index) {
    queue->add({files[index].name, NameOrigin::kFoundLink, layout_of(index).function,
                [this, index](const std::string& /*path*/, FileOutcome& outcome) { take(index, outcome); }});
  };
  for (size_t index = 0; index < size(); ++index) {
    if (!errors.contains(index)) add(index);
  }
  queue->finish();

  // A file that has a line of its own cannot stand in for another spelling of its name.
  Respeller respeller(storage_);
  std::set<std::string> taken;
  for (size_t index = 0; index < size(); ++index) {
    if (files[index].status != Status::kMissing) continue;
    try {
      const std::optional<std::string> meant = respeller.find_meant(files[index].name);
      const auto has_line = [&](const std::string& name) {
        return std::ranges::binary_search(listed_.entries, name, {}, &InventoryEntry::name);
      };
      if (!meant || has_line(*meant) || has_line(meant->substr(std::min(meant->size(), folder_.path().size()))) ||
          !taken.insert(*meant).second)
        continue;
      files[index].name = *meant;
      add(index);
    } catch (const Error& error) {
      if (error.ends_the_job()) throw;
      fail(index, error);
    }
  }
  queue->finish();

  judge_read_entries(files, Version());
  for (UpdateEntry& file : files) {
    // Another file may have been renamed over it. A hard link is no other file.
    const bool is_another = file.former != nullptr && file.former->listed.digest != file.listed.digest;
    if (file.status == Status::kUnexplained || is_another) file.status = Status::kChanged;
  }
  if (!is_function_known_ && std::ranges::count(files, Status::kUnchanged, &UpdateEntry::status) == 0) {
    const Error doubt = other_function_error(list_ + ": no digest matches", untagged_size_);
    job_.listener.on_note(doubt.what(), doubt.remedy());
  }
}

}  // namespace hopsum::mend
