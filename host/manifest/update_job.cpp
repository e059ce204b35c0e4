// Brings a manifest up to date, and reads only the files that are new or may have changed.
#include <algorithm>
#include <filesystem>
#include <memory_resource>
#include <unordered_map>

#include "manifest/file_versions.h"
#include "manifest/reader.h"
#include "manifest/resumption.h"
#include "manifest/update_verdict.h"
#include "storage/absent_drives.h"
#include "storage/function_policy.h"
#include "storage/progress_scope.h"
#include "storage/url_rules.h"
#include "support/text.h"

namespace hopsum {
namespace {

using Kind = WalkEntry::Kind;

bool lies_under(std::string_view name, const std::string& path) {
  return name.starts_with(path) && (name.size() == path.size() || path.ends_with('/') || name[path.size()] == '/');
}

class UpdateJob {
 public:
  UpdateJob(Session& session, const UpdateRequest& request, ManifestListener& listener)
      : session_(session), request_(request), tally_(listener, false) {}

  Totals run() {
    load();
    const ProgressScope progress(
        session_, [&](const std::atomic<bool>& stop) { return storage_.measure(paths_, walk_options(), stop); });
    for (argument_ = 0; argument_ < paths_.size(); ++argument_) add_argument(paths_[argument_]);
    queue_->finish();
    resumption_.end_hashing();
    set_aside_files_of_other_drives();
    recall_lost_lines();
    judge_read_entries(entries_, old_manifest_);
    check_function();
    accept_what_was_asked();
    keep_what_may_still_be_there();
    check_moved_files();
    if (!lines_.empty() || tally_.totals.ok) write();
    report();
    return tally_.totals;
  }

 private:
  using Entry = UpdateEntry;

  struct Line {
    size_t argument;
    Entry* entry;
  };

  WalkOptions walk_options() const {
    return {request_.selection.filter, true, request_.selection.links.value_or(Links::kFilesOutside)};
  }

  Entry& entry_for(std::string_view name) {
    if (next_ < entries_.size() && entries_[next_].name == name) return entries_[next_++];  // the usual order
    if (const auto found = index_.find(name); found != index_.end()) return entries_[(next_ = found->second + 1) - 1];
    Entry& added = entries_.emplace_back(std::string(name));
    index_.emplace(added.name, entries_.size() - 1);
    return added;
  }

  std::optional<size_t> argument_of(std::string_view name) const {
    const auto found = std::ranges::find_if(paths_, [&](const std::string& path) { return lies_under(name, path); });
    return found == paths_.end() ? std::nullopt : std::optional<size_t>(found - paths_.begin());
  }

  // With or without "./" in front, whichever puts it in a folder that was given.
  std::string as_now_spelt(std::string_view name) const {
    const std::string other = name.starts_with("./") ? std::string(name.substr(2)) : "./" + std::string(name);
    return !name.starts_with('/') && !name.starts_with("../") && argument_of(other) ? other : std::string(name);
  }

  [[noreturn]] void refuse_update(const std::string& why, std::string_view remedy = remedy::kOverwrite) const {
    throw Error(ErrorKind::kIo, request_.manifest.path + ": not updated, since " + why, remedy);
  }

  void load() {
    if (std::filesystem::exists(path_)) {
      old_manifest_ = Version::of(FileSystem::of_this_process().status(path_));
      index_.reserve(
          std::min<uint64_t>(old_manifest_.size() / (2 * length_ + 4), 1 << 20));  // a line has at least that
      read_manifest(path_ == "-" ? "./-" : path_, request_.format.zero_terminated,
                    std::bind_front(&UpdateJob::add_listed, this), [](const Error& error) {
                      throw Error(ErrorKind::kIo, error.what() + std::string(", so it is not updated"), error.remedy());
                    });
    }
    next_ = 0;
    knows_function_ = read_file_versions(path_, function_->fingerprint(), [&](const VersionedName& saved) {
      ++saved_count_;
      std::string respelt;
      const std::string_view name = argument_of(saved.name) ? saved.name : respelt = as_now_spelt(saved.name);
      if (saved.digest.empty()) {
        drives_.saved_folders.emplace(name, saved.version);
      } else if (Entry& entry = entry_for(name); saved.version == Version()) {
        entry.refused_digest = copy_of(saved.digest);
      } else if (std::ranges::equal(entry.listed.digest, saved.digest)) {
        entry.listed.version = saved.version;
      } else if (!entry.is_listed()) {
        lost_lines_.emplace_back(&entry, Entry::Content{copy_of(saved.digest), saved.version});
      }
    });
    next_ = 0;
  }

  void add_listed(ManifestLine line) {
    const bool fits = line.digest.size() == length_ && (line.tag.empty() || line.tag == tag_);
    if (!fits && !may_replace_) refuse_update("it is for another function or length than was asked for");
    if (!argument_of(line.name)) line.name = as_now_spelt(line.name);
    if (!may_replace_ && !argument_of(line.name))
      refuse_update("it lists " + without_secrets(line.name) +
                    ", which is in none of the folders given, as they are spelt now");
    entry_for(line.name).listed.digest = std::move(line.digest);
    has_other_function_ = has_other_function_ || !fits;
  }

  void add_argument(const std::string& path) {
    const PathStatus status = storage_.find(path).value_or(PathStatus());
    if (!S_ISDIR(status.mode)) return add_file({.path = path, .version = status.version});
    filters_[argument_] = storage_.filter_under(path, request_.selection.filter);
    EmptyWalk empty(request_.selection.filter, false);
    storage_.walk(path, walk_options(), [&](const WalkEntry& entry) {
      if (entry.kind == Kind::kFile && own_file_.is(entry, storage_)) return;
      drives_.note(entry);
      empty.note(entry);
      if (entry.kind == Kind::kFile) add_file(FileRequest::of(entry, nullptr, nullptr));
      if (entry.kind == Kind::kUnreadable)
        queue_->then([this, name = entry.path, error = entry.error()] { fail(name, error); });
      if (entry.kind == Kind::kSpecial || entry.kind == Kind::kLink) skip(entry);
    });
    if (const std::optional<Error> error = empty.failure())
      queue_->then(
          [this, path, error] { request_.drops_absent ? tally_.note(error->about(path)) : fail(path, *error); });
  }

  void skip(const WalkEntry& entry) {
    queue_->then([this, name = entry.path, what = entry.why] { tally_.listener.on_skipped(name, what); });
    if (entry.kind == Kind::kLink && request_.selection.links != Links::kNone && index_.contains(entry.path) &&
        !storage_.find(entry.path))
      dangling_.insert(entry.path);
  }

  void add_file(FileRequest file) {
    Entry& entry = entry_for(file.path);
    lines_.push_back({argument_, &entry});
    if (entry.listed.version == file.version) {
      entry.status = Status::kTrusted;
      tally_.count_file(file.version.size());
      session_.count_done(file.version.size());
      return;
    }
    if (const std::optional<HashOutput> digest = resumption_.recall({argument_, file.path}, file.version))
      return take(entry, *digest, file.version);
    file.function = function_;
    file.done = [this, &entry, argument = argument_](const std::string& name, FileOutcome& outcome) {
      if (outcome.error) return fail(name, *outcome.error);
      resumption_.remember({argument, name}, outcome);
      const Version& version = outcome.version;
      const bool can_be_trusted = outcome.has_version_of_content() && version.was_settled_at(started_ns_);
      const bool is_regular = outcome.output.size == version.size() && version != Version();
      take(entry, outcome.output,
           is_regular ? std::optional(can_be_trusted ? version : version.untrusted()) : std::nullopt);
    };
    queue_->add(std::move(file));
  }

  void take(Entry& entry, const HashOutput& output, const std::optional<Version>& version) {
    tally_.count_file(output.size);
    entry.read = {output.first(length_), version};
  }

  // What is on another drive, or in a bare mount point, replaces no entry. Nor is it listed, or the next run would take
  // it for a sign that the right drive is there.
  void set_aside_files_of_other_drives() {
    const auto is_the_listed_file = [](const Entry& entry) {
      if (!entry.read) return entry.status == Status::kTrusted;
      const auto& [digest, version] = *entry.read;
      return digest == entry.listed.digest ||
             (version && entry.listed.version && version->looks_unedited_since(*entry.listed.version));
    };
    if (std::ranges::all_of(entries_, is_the_listed_file)) return;
    for (const Entry& entry : entries_) {
      if (is_the_listed_file(entry)) drives_.note_unchanged(entry.name);
    }
    std::set<std::optional<std::string_view>> lost;
    for (const Entry& entry : entries_) {
      if (entry.is_listed() && !is_the_listed_file(entry)) lost.insert(drives_.former_mount_above(entry.name));
    }
    lost.erase(std::nullopt);
    if (lost.empty() || request_.drops_absent) return;
    for (Entry& entry : entries_) {
      if (!is_the_listed_file(entry) && lost.contains(drives_.former_mount_above(entry.name))) entry.read.reset();
    }
  }

  // The manifest may have lost a file's line while the versions file still shows that file to be damaged.
  void recall_lost_lines() {
    for (auto& [entry, saved] : lost_lines_) {
      if (!entry->read || !entry->read->version || entry->read->digest == saved.digest) continue;
      if (entry->read->digest == entry->refused_digest || entry->read->version->looks_unedited_since(*saved.version))
        entry->listed = std::move(saved);
    }
  }

  void fail(const std::string& name, const Error& error) {
    tally_.fail(name, error);
    failed_.insert(name);
    failed_.insert(with_slash(name));
  }

  bool has(Status status) const { return std::ranges::count(entries_, status, &Entry::status) > 0; }

  // Otherwise a list of SHA-256 digests, or one with another key, would be replaced as if every file had changed.
  void check_function() {
    const bool has_differences = has(Status::kChanged) || has(Status::kUnexplained);
    if (knows_function_ || has(Status::kUnchanged) || !has_differences) return;
    has_other_function_ = true;
    if (!may_replace_ && request_.accepted.empty()) refuse_other_function(remedy::kCheckFirst);
  }

  // A digest of another function says nothing of damage.
  void accept_what_was_asked() {
    const auto in_full = [&](const std::string& path) { return with_slash(normal_name(storage_.absolute(path))); };
    std::set<std::string> unused(request_.accepted.begin(), request_.accepted.end());
    for (Entry& entry : entries_) {
      if (!entry.is_refused()) continue;
      bool is_accepted = has_other_function_ && may_replace_;
      for (const std::string& path : request_.accepted) {
        const bool names_it =
            in_full(entry.name).starts_with(in_full(path)) || lies_under(escape_name(entry.name), path);
        if (names_it) unused.erase(path);
        is_accepted = is_accepted || names_it;
      }
      if (!is_accepted) continue;
      entry.status = entry.is_listed() ? Status::kChanged : Status::kNew;
      entry.former = nullptr;
    }
    for (const std::string& path : unused) tally_.note(path + ": no file there needed to be accepted");
  }

  // The same, where no listed name is left to compare.
  void check_moved_files() const {
    if (knows_function_ || may_replace_ || has(Status::kUnchanged) || !has(Status::kNew)) return;
    std::set<std::string_view> dropped;
    for (const Entry& entry : entries_) {
      if (entry.is_listed() && entry.status == Status::kDropped) dropped.insert(chars_of(entry.listed.digest));
    }
    const auto has_moved = [&](const Entry& entry) {
      return entry.status == Status::kNew && dropped.contains(chars_of(entry.content().digest));
    };
    if (!dropped.empty() && std::ranges::none_of(entries_, has_moved)) refuse_other_function(remedy::kOverwrite);
  }

  [[noreturn]] void refuse_other_function(std::string_view remedy) const {
    refuse_update(
        "no digest in it matches: either its files were edited or damaged, or it is not of " + tag_ + " as asked for",
        remedy);
  }

  bool has_failed_above(std::string_view name) const {
    for (; !name.empty(); name = folder_above(name)) {
      if (failed_.contains(name)) return true;
    }
    return false;
  }

  bool is_filtered_out(const std::string& name, size_t argument) const {
    const auto filter = filters_.find(argument);
    return filter != filters_.end() &&
           !filter->second.admits_with_its_folders(name.substr(with_slash(paths_[argument]).size()));
  }

  void keep_what_may_still_be_there() {
    std::erase_if(lines_, [](const Line& line) { return line.entry->status == Status::kDropped; });
    const size_t found = lines_.size();
    std::map<std::string, uint64_t> unmounted;
    for (Entry& entry : entries_) {
      const std::optional<size_t> argument =
          entry.is_listed() && entry.status == Status::kDropped ? argument_of(entry.name) : std::nullopt;
      if (!argument || (entry.name != paths_[*argument] && is_filtered_out(entry.name, *argument))) continue;
      if (!has_failed_above(entry.name)) {
        const std::optional<std::string_view> place =
            dangling_.contains(entry.name) ? entry.name : drives_.mount_point_of(entry.name, std::nullopt);
        if (!place || request_.drops_absent) continue;
        ++unmounted[std::string(*place)];
      }
      entry.status = Status::kKept;
      lines_.push_back({*argument, &entry});
      drives_.keep(entry.name);
    }
    for (const auto& [place, count] : unmounted) tally_.fail("", AbsentDrives::failure(count).about(place));
    if (lines_.size() == found) return;
    if (has_other_function_) refuse_update("it would mix digests of two functions", {});
    std::ranges::stable_sort(lines_, {}, [](const Line& line) { return std::tie(line.argument, line.entry->name); });
  }

  // The versions go first, and count only where their digests are the manifest's, so a run may die between the two.
  void write() {
    for (const Line& line : lines_) writer_.add(line.entry->name, HashOutput::of(line.entry->content().digest, 0, {}));
    writer_.flush();
    save_versions();
    writer_.commit();
    resumption_.discard();
  }

  void save_versions() {
    const AbsentDrives::Folders folders = drives_.folders_to_save();
    const auto is_trusted = [](const Line& line) { return line.entry->status == Status::kTrusted; };
    if (knows_function_ && folders == drives_.saved_folders && folders.size() + lines_.size() == saved_count_ &&
        std::ranges::all_of(lines_, is_trusted))
      return;
    FileVersionsWriter versions(path_, function_->fingerprint());
    for (const auto& [name, version] : folders) versions.add({name, version, {}});
    for (const Line& line : lines_) {
      const Entry& entry = *line.entry;
      // What was refused is read again in every run, even if the file's version is the one that was saved.
      const ByteView refused = !entry.read          ? entry.refused_digest
                               : entry.is_refused() ? entry.read->digest
                                                    : ByteView();
      if (const auto& [digest, version] = entry.content(); version)
        versions.add({entry.name, refused.empty() ? *version : version->untrusted(), digest});
      if (!refused.empty()) versions.add({entry.name, Version(), refused});
    }
    versions.commit();
  }

  void report() {
    const auto tell = [&](Entry& entry) {
      if (std::exchange(entry.is_reported, true)) return;
      tally_.add({entry.status, entry.name, entry.former != nullptr ? entry.former->name : ""});
    };
    for (const Line& line : lines_) tell(*line.entry);
    for (Entry& entry : entries_) {
      if (entry.is_listed()) tell(entry);
    }
    if (const uint64_t count = tally_.totals.count(Status::kDamaged) + tally_.totals.count(Status::kUnexplained)) {
      const std::string files = count == 1 ? "1 file differs" : std::to_string(count) + " files differ";
      tally_.fail("", {ErrorKind::kIo, files + " with no sign of an edit, so the manifest keeps what it listed",
                       remedy::kAccept});
    }
  }

  Session& session_;
  Storage& storage_ = session_.storage();
  const UpdateRequest& request_;
  const std::vector<std::string>& paths_ = request_.paths;
  const bool may_replace_ = request_.manifest.overwrite;
  Tally tally_;
  const std::shared_ptr<const HashFunction> function_ = function_of(request_.function, session_);
  const std::string tag_ = function_->tag();
  const uint64_t length_ = function_->parameters().length;
  const int64_t started_ns_ = file_clock_ns();

  ManifestWriter writer_{Output{request_.manifest.path, true, false, request_.manifest.never_over}, request_.format,
                         *function_, tally_};
  Resumption resumption_{
      session_, writer_, tally_, {paths_, function_, request_.caching, true, request_.manifest.resume}};
  const std::string path_ = writer_.file()->path();
  const OwnFile own_file_{path_};

  std::deque<Entry> entries_;
  std::pmr::monotonic_buffer_resource index_memory_;
  std::pmr::unordered_map<std::string_view, size_t> index_{&index_memory_};
  size_t next_ = 0, argument_ = 0, saved_count_ = 0;
  std::vector<Line> lines_;
  std::deque<std::pair<Entry*, Entry::Content>> lost_lines_;
  bool knows_function_ = false, has_other_function_ = false;
  Version old_manifest_;

  AbsentDrives drives_;
  std::map<size_t, Filter> filters_;  // by argument
  std::set<std::string, std::less<>> failed_, dangling_;

  const std::unique_ptr<FileQueue> queue_ = storage_.queue(resumption_.queue_options());
};

}  // namespace

Totals update_manifest(Session& session, const UpdateRequest& asked, ManifestListener& listener) {
  UpdateRequest request = asked;
  session.storage().urls().take_all(request.paths);
  if (request.paths.empty()) throw RequestError("an update needs files or folders");
  if (std::ranges::count(request.paths, "-") > 0)
    throw RequestError("an update needs files or folders, and cannot read standard input");
  if (request.format.form != LineFormat::Form::kPlain && request.format.form != LineFormat::Form::kTagged)
    throw RequestError("only a manifest of plain or tagged lines can be updated");
  return UpdateJob(session, request, listener).run();
}

}  // namespace hopsum
