// Brings a manifest up to date, and reads only the files that are new or may have changed.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <unordered_map>

#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/report.h"
#include "common/json.h"
#include "common/progress.h"
#include "dataset/file_versions.h"

namespace hopsum::cli {
namespace {

using Kind = WalkEntry::Kind;

enum class Status { kTrusted, kUnchanged, kChanged, kNew, kDropped, kKept };
constexpr std::array kStatusNames{"trusted", "unchanged", "changed", "new", "dropped", "kept"};

// A name that the old manifest lists, or that a walk found.
struct Entry {
  std::string name;
  Bytes digest = {};
  std::optional<FileVersion> version = {};  // that the digest stands for
  Status status = Status::kDropped;         // until it is found or kept
  bool is_listed = false, is_reported = false;
};

struct Line {
  size_t argument;
  Entry* entry;
};

struct Folder {
  FileVersion version;
  bool is_empty = true;
};

bool lies_under(std::string_view name, const std::string& path) {
  return name.starts_with(path) && (name.size() == path.size() || path.ends_with('/') || name[path.size()] == '/');
}

// With its slash. Empty if there is none.
std::string_view folder_above(std::string_view name) {
  return name.substr(0, name.substr(0, name.size() - 1).rfind('/') + 1);
}

Options as_plain_lines(Options options) {
  options.json = false;
  return options;
}

class Update {
 public:
  Update(const Options& options, Console& console)
      : options_(options), console_(console), session_(Session::open(options, console)) {}

  void run() {
    if (session_.remote() != nullptr) session_.remote()->check(*function_->unkeyed());
    load();
    {
      const Progress progress(console_, session_.runtime().progress, [&](const std::atomic<bool>& stop) {
        return storage_.measure(options_.inputs, walk_options(), stop);
      });
      for (argument_ = 0; argument_ < options_.inputs.size(); ++argument_) add_argument(options_.inputs[argument_]);
      queue_->finish();
    }
    check_function();
    keep_what_may_still_be_there();
    check_moved_files();
    if (!lines_.empty() || !console_.has_failed()) write();
    report();
  }

 private:
  WalkOptions walk_options() const {
    WalkOptions chosen = options_.walk_options(Links::kFilesOutside);
    chosen.with_versions = true;
    return chosen;
  }

  Entry& entry_for(std::string_view name) {
    if (next_ < entries_.size() && entries_[next_].name == name) return entries_[next_++];  // the usual order
    if (const std::optional<size_t> found = find(name)) return entries_[(next_ = *found + 1) - 1];
    Entry& added = entries_.emplace_back(std::string(name));
    index_.emplace(added.name, entries_.size() - 1);
    return added;
  }

  std::optional<size_t> find(std::string_view name) const {
    const auto found = index_.find(name);
    return found == index_.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<size_t> argument_of(std::string_view name) const {
    const auto found =
        std::ranges::find_if(options_.inputs, [&](const std::string& path) { return lies_under(name, path); });
    return found == options_.inputs.end() ? std::nullopt : std::optional<size_t>(found - options_.inputs.begin());
  }

  [[noreturn]] void refuse(const std::string& why) const {
    throw Error(ErrorKind::kIo, *options_.output + ": not updated, since " + why);
  }

  void load() {
    if (std::filesystem::exists(path_)) {
      read_manifest(path_ == "-" ? "./-" : path_, options_.zero, std::bind_front(&Update::add_listed, this),
                    [](const std::string& why) { throw Error(ErrorKind::kIo, why + "; it is not updated"); });
    }
    next_ = 0;
    knows_function_ = read_file_versions(path_, function_->fingerprint(), [&](const VersionedName& saved) {
      ++saved_count_;
      if (saved.digest.empty()) {
        old_folders_.emplace(saved.name, saved.version);
      } else if (Entry& entry = entry_for(saved.name); std::ranges::equal(entry.digest, saved.digest)) {
        entry.version = saved.version;
      }
    });
    next_ = 0;
  }

  void add_listed(ManifestLine line) {
    const bool fits = line.digest.size() == function_->parameters().length && (line.tag.empty() || line.tag == tag_);
    if (!fits && !options_.force) refuse("it is for another function or length; ask for that, or give --force");
    // As `sha256sum *` spells what `-r .` finds.
    if (!argument_of(line.name) && !line.name.starts_with('/') && !line.name.starts_with("../") &&
        argument_of("./" + line.name))
      line.name.insert(0, "./");
    if (!options_.force && !argument_of(line.name)) {
      refuse("it lists " + line.name +
             ", which is in none of the folders given; spell them as before, or give --force to drop such entries");
    }
    Entry& entry = entry_for(line.name);
    entry.digest = std::move(line.digest);
    entry.is_listed = true;
    has_other_function_ = has_other_function_ || !fits;
  }

  void add_argument(const std::string& path) {
    const std::optional<PathStatus> status = storage_.find(path);
    if (!status || !S_ISDIR(status->mode))
      return add_file({.path = path, .version = status.value_or(PathStatus()).version});
    filters_[argument_] = storage_.filter_under(path, options_.filter);
    EmptyWalk empty;
    std::vector<Folder*> open;
    storage_.walk(path, walk_options(), [&](const WalkEntry& entry) {
      if (entry.kind == Kind::kFolderEnd) return open.pop_back();
      if (entry.kind == Kind::kFile && destination_.is_own(entry)) return;
      if (!open.empty() && entry.kind != Kind::kFiltered) open.back()->is_empty = false;
      empty.note(options_, entry);
      if (entry.kind == Kind::kFolder) open.push_back(&(folders_[with_slash(entry.path)] = {entry.version}));
      if (entry.kind == Kind::kFile) add_file(FileRequest::of(entry, nullptr, nullptr));
      if (entry.kind == Kind::kUnreadable)
        queue_->then([this, name = entry.path, why = entry.why] { fail(name, why); });
      if (entry.kind == Kind::kSpecial || entry.kind == Kind::kLink) skip(entry);
    });
    if (empty.has_found) return;
    queue_->then(
        [this, path, why = empty.why()] { options_.drop_absent ? console_.note(path + ": " + why) : fail(path, why); });
  }

  void skip(const WalkEntry& entry) {
    queue_->then([this, name = entry.path, why = entry.why] { note_skipped(console_, name, why); });
    if (entry.kind == Kind::kLink && options_.links != Links::kNone && find(entry.path) && !storage_.find(entry.path))
      dangling_.insert(entry.path);
  }

  void add_file(FileRequest request) {
    Entry& entry = entry_for(request.path);
    lines_.push_back({argument_, &entry});
    if (entry.version == request.version) {
      if (entry.status == Status::kDropped) entry.status = Status::kTrusted;
      session_.runtime().progress += request.version.size;
      return;
    }
    if (const std::optional<HashOutput> digest = destination_.recall({argument_, request.path}, request.version))
      return take(entry, digest->first(function_->parameters().length), request.version);
    request.function = function_;
    request.done = [this, &entry, argument = argument_](const std::string& name, FileOutcome& outcome) {
      if (outcome.error) return fail(name, outcome.error->what());
      destination_.remember({argument, name}, outcome);
      const FileVersion& version = outcome.version;
      const bool stands_for_it = version.size > 0 && outcome.output.size == version.size;
      take(entry, outcome.output.first(function_->parameters().length),
           stands_for_it && version.was_settled_at(started_ns_) ? std::optional(version) : std::nullopt);
    };
    queue_->add(std::move(request));
  }

  void take(Entry& entry, Bytes digest, std::optional<FileVersion> version) {
    // What was written into a bare mount point is not the listed file.
    if (entry.is_listed && digest != entry.digest && !options_.drop_absent && former_mount_above(entry.name)) return;
    if (entry.status == Status::kDropped)
      entry.status = !entry.is_listed ? Status::kNew : digest == entry.digest ? Status::kUnchanged : Status::kChanged;
    has_new_versions_ = has_new_versions_ || version;
    entry.digest = std::move(digest);
    entry.version = version;
  }

  void fail(const std::string& name, const std::string& why) {
    print_failure(options_, console_, name, why);
    failed_.insert(name);
    failed_.insert(with_slash(name));
  }

  bool has(Status status) const { return std::ranges::count(entries_, status, &Entry::status) > 0; }

  // Otherwise a list of SHA-256 digests, or one with another key, would be replaced as if every file had changed.
  void check_function() {
    if (has(Status::kTrusted) || has(Status::kUnchanged) || !has(Status::kChanged)) return;
    has_other_function_ = has_other_function_ || !knows_function_;
    if (!knows_function_ && !options_.force) refuse_other_function();
  }

  // The same, where no listed name is left to compare.
  void check_moved_files() const {
    if (knows_function_ || options_.force || has(Status::kUnchanged) || !has(Status::kNew)) return;
    std::set<std::string_view> dropped;
    for (const Entry& entry : entries_) {
      if (entry.is_listed && entry.status == Status::kDropped) dropped.insert(chars_of(entry.digest));
    }
    const auto has_moved = [&](const Entry& entry) {
      return entry.status == Status::kNew && dropped.contains(chars_of(entry.digest));
    };
    if (!dropped.empty() && std::ranges::none_of(entries_, has_moved)) refuse_other_function();
  }

  [[noreturn]] void refuse_other_function() const {
    refuse("no digest in it matches" + other_function_hint(function_->parameters().length) +
           "; if every file has changed, give --force");
  }

  bool has_failed_above(std::string_view name) const {
    for (; !name.empty(); name = folder_above(name)) {
      if (failed_.contains(name)) return true;
    }
    return false;
  }

  // A folder that is now another, and has lost the file system that it had. Of the top one, a change of device must do.
  std::optional<std::string_view> former_mount_above(std::string_view name) const {
    for (std::string_view above = folder_above(name); !above.empty(); above = folder_above(above)) {
      const auto now = folders_.find(above), outer = folders_.find(folder_above(above));
      const auto old = old_folders_.find(above), old_outer = old_folders_.find(folder_above(above));
      if (now == folders_.end() || old == old_folders_.end() || now->second.version.inode == old->second.inode)
        continue;
      const uint64_t device = now->second.version.device;
      if (outer == folders_.end() || old_outer == old_folders_.end()
              ? device != old->second.device
              : device == outer->second.version.device && old->second.device != old_outer->second.device)
        return above;
    }
    return std::nullopt;
  }

  // The folder that is left of the drive that `name` was on, if that seems not to be mounted.
  std::optional<std::string_view> mount_point_of(std::string_view name) const {
    if (const std::optional<std::string_view> former = former_mount_above(name)) return former;
    std::string_view above = folder_above(name);
    while (!above.empty() && !folders_.contains(above)) above = folder_above(above);
    if (above.empty()) return std::nullopt;
    const Folder& now = folders_.find(above)->second;
    const auto old = old_folders_.find(above);
    if (old == old_folders_.end()) return now.is_empty ? std::optional(above) : std::nullopt;
    // Devices are numbered afresh at each boot, so it is the inode that tells one folder from another.
    if (old->second.inode != now.version.inode && (now.is_empty || old->second.device != now.version.device))
      return above;
    for (std::string_view gone = folder_above(name); gone != above; gone = folder_above(gone)) {
      const auto inner = old_folders_.find(gone), outer = old_folders_.find(folder_above(gone));
      if (inner != old_folders_.end() && outer != old_folders_.end() && inner->second.device != outer->second.device)
        return gone;
    }
    return std::nullopt;
  }

  bool is_filtered_out(const std::string& name, size_t argument) const {
    const auto filter = filters_.find(argument);
    return filter != filters_.end() &&
           !filter->second.admits_with_its_folders(name.substr(with_slash(options_.inputs[argument]).size()));
  }

  void keep_what_may_still_be_there() {
    std::erase_if(lines_, [](const Line& line) { return line.entry->status == Status::kDropped; });
    const size_t found = lines_.size();
    std::map<std::string_view, uint64_t> unmounted;
    for (Entry& entry : entries_) {
      const std::optional<size_t> argument =
          entry.is_listed && entry.status == Status::kDropped ? argument_of(entry.name) : std::nullopt;
      if (!argument || (entry.name != options_.inputs[*argument] && is_filtered_out(entry.name, *argument))) continue;
      if (!has_failed_above(entry.name)) {
        const std::optional<std::string_view> place =
            dangling_.contains(entry.name) ? entry.name : mount_point_of(entry.name);
        if (!place || options_.drop_absent) continue;
        ++unmounted[*place];
      }
      entry.status = Status::kKept;
      lines_.push_back({*argument, &entry});
      for (std::string_view above = folder_above(entry.name); !above.empty(); above = folder_above(above))
        kept_folders_.insert(above);
    }
    for (const auto& [place, count] : unmounted) {
      console_.fail(
          fmt::format("{}: its drive seems not to be mounted, so {} kept; if the data is gone, give --drop-absent",
                      place, count == 1 ? "1 entry is" : std::to_string(count) + " entries are"));
    }
    if (lines_.size() == found) return;
    if (has_other_function_) refuse("it would mix digests of two functions");
    std::ranges::stable_sort(lines_, {}, [](const Line& line) { return std::tie(line.argument, line.entry->name); });
  }

  // The versions go first, and count only where their digests are the manifest's, so a run may die between the two.
  void write() {
    for (const Line& line : lines_)
      print_digest(plain_, manifest_, *function_, line.entry->name, HashOutput::of(line.entry->digest, 0, {}));
    manifest_.flush();
    std::map<std::string, FileVersion, std::less<>> folders;
    for (const auto& [name, folder] : folders_) {
      if (!kept_folders_.contains(name))
        folders.emplace(name, FileVersion{folder.version.device, folder.version.inode});
    }
    // The next run must find the same signs of a missing drive.
    for (const auto& [name, version] : old_folders_) {
      if (kept_folders_.contains(name)) folders.emplace(name, version);
    }
    const auto is_saved = [](const Entry& entry) { return entry.version && entry.status != Status::kDropped; };
    if (has_new_versions_ || !knows_function_ || folders != old_folders_ ||
        folders.size() + std::ranges::count_if(entries_, is_saved) != saved_count_) {
      FileVersionsWriter versions(path_, function_->fingerprint());
      for (const auto& [name, version] : folders) versions.add({name, version, {}});
      for (const Line& line : lines_) {
        if (is_saved(*line.entry)) versions.add({line.entry->name, *line.entry->version, line.entry->digest});
      }
      versions.commit();
    }
    destination_.commit();
  }

  void report() {
    std::array<uint64_t, kStatusNames.size()> counts{};
    const auto tell = [&](Entry& entry) {
      if (std::exchange(entry.is_reported, true)) return;
      const auto status = static_cast<size_t>(entry.status);
      ++counts[status];
      if (options_.quiet || (!options_.json && entry.status < Status::kChanged)) return;
      if (!options_.json)
        return console_.print(fmt::format("{}: {}\n", kStatusNames[status], console_.shown(entry.name)));
      Json object;
      put_name(object, "name", entry.name);
      object["status"] = kStatusNames[status];
      print_json(console_, object);
    };
    for (const Line& line : lines_) tell(*line.entry);
    for (Entry& entry : entries_) {
      if (entry.is_listed) tell(entry);
    }
    console_.flush();
    if (options_.quiet) return;
    console_.note(fmt::format("{} trusted and not read, {} read and unchanged, {} changed, {} new, {} dropped{}",
                              counts[0], counts[1], counts[2], counts[3], counts[4],
                              counts[5] > 0 ? fmt::format(", {} kept unread", counts[5]) : ""));
  }

  const Options& options_;
  Console& console_;
  Session& session_;
  Storage& storage_ = session_.storage();
  const std::shared_ptr<const HashFunction> function_ = options_.function();
  const std::string tag_ = function_->tag();
  const int64_t started_ns_ = file_clock_ns();

  const Options plain_ = as_plain_lines(options_);
  Console manifest_{"hopsum"};
  Destination destination_{plain_, manifest_, session_, function_};
  const std::string path_ = destination_.path();

  std::deque<Entry> entries_;
  std::unordered_map<std::string_view, size_t> index_;
  size_t next_ = 0, argument_ = 0, saved_count_ = 0;
  std::vector<Line> lines_;
  bool knows_function_ = false, has_other_function_ = false, has_new_versions_ = false;

  std::map<std::string, FileVersion, std::less<>> old_folders_;
  std::map<std::string, Folder, std::less<>> folders_;
  std::map<size_t, Filter> filters_;  // by argument
  std::set<std::string, std::less<>> failed_, dangling_;
  std::set<std::string_view> kept_folders_;

  const std::unique_ptr<FileQueue> queue_ =
      storage_.queue({options_.caching(), [this] { destination_.flush(); }, destination_.resumable_size(),
                      [this](const FileRequest& request) { return destination_.hash_resumably(request); }});
};

}  // namespace

void update_manifest(const Options& options, Console& console) { Update(options, console).run(); }

}  // namespace hopsum::cli
