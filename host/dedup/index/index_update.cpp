#include "dedup/index/index_update.h"

#include <map>
#include <set>

#include "storage/file_queue.h"

namespace hopsum::dedup {
namespace {

using Kind = WalkEntry::Kind;
using Clock = std::chrono::steady_clock;

// Goes through the index's rows beside the walk, since both are in the byte order of the paths.
class Updater {
 public:
  Updater(Index& index, const Context& context, bool drops_absent)
      : index_(index),
        context_(context),
        drops_absent_(drops_absent),
        own_(index.path()),
        function_(std::make_shared<const HashFunction>(context.parameters)),
        queue_(context.storage.queue({.before_waiting = [this] { commit_if_due(); }})) {}

  void update_folder(const std::string& folder, const Filter& filter) {
    start_rows(with_slash(folder), past(folder));
    bool is_empty = true;
    context_.storage.walk(folder, {filter, true}, [&](const WalkEntry& entry) {
      is_empty = is_empty && entry.path == folder;
      if (entry.kind == Kind::kFolder) enter(entry);
      if (entry.kind == Kind::kFolderEnd) leave(entry.path, is_empty);
      if (entry.kind == Kind::kFile && !is_own(entry)) update_file(entry.path, entry.version);
      if (entry.kind == Kind::kUnreadable) context_.on_failure(entry.path, entry.why);
      if (entry.kind == Kind::kUnreadable || entry.kind == Kind::kFiltered) unseen_.insert(entry.path);
    });
    settle_elsewhere();
    finish();
  }

  void update_named_file(const std::string& path, const Version& version) {
    start_rows(path, path + '\0');
    if (!is_own({Kind::kFile, path, ""})) update_file(path, version);
    finish();
  }

  UpdateCounts counts;

 private:
  static std::string past(const std::string& folder) {
    return with_slash(folder).substr(0, with_slash(folder).size() - 1) + '0';
  }

  bool is_own(const WalkEntry& entry) const {
    if (!entry.path.ends_with("-journal")) return own_.is(entry, context_.storage);
    const std::string database = entry.path.substr(0, entry.path.rfind('-'));
    return own_.is(entry, context_.storage) || own_.is({Kind::kFile, database, ""}, context_.storage);
  }

  void start_rows(const std::string& from, std::string to) {
    to_ = std::move(to);
    unseen_.clear();
    page_ = index_.rows(from, to_, kPageRows);
    next_ = 0;
  }

  const IndexRow* row() const { return next_ < page_.size() ? &page_[next_] : nullptr; }

  // Rows are only ever put behind this place, so a later page never holds one of this run's.
  void next_row() {
    if (++next_ < page_.size()) return;
    page_ = index_.rows(page_.back().path + '\0', to_, kPageRows);
    next_ = 0;
  }

  void drop_rows_before(const std::string& path) {
    for (; row() != nullptr && row()->path < path; next_row()) {
      if (is_unseen(row()->path)) continue;
      if (drops_absent_ || row()->version.stamp().device == folders_.back().second) {
        drop(row()->path);
      } else {
        elsewhere_[{row()->version.stamp().device, folders_.back().first}].push_back(row()->path);
      }
    }
  }

  void drop(const std::string& path) {
    index_.erase(path);
    ++counts.dropped;
  }

  void enter(const WalkEntry& folder) {
    if (!folders_.empty()) drop_rows_before(with_slash(folder.path));
    folders_.emplace_back(folder.path, folder.version.stamp().device);
  }

  // A bare mount point may even have the number that its drive had.
  void leave(const std::string& folder, bool is_bare) {
    if (is_bare) folders_.back().second = UINT64_MAX;
    drop_rows_before(past(folder));
    folders_.pop_back();
  }

  // A file that was on another device than its folder is now on is gone only if that device has shown itself.
  void settle_elsewhere() {
    for (const auto& [place, paths] : std::exchange(elsewhere_, {})) {
      if (devices_met_.contains(place.first)) {
        for (const std::string& path : paths) drop(path);
        continue;
      }
      counts.kept += paths.size();
      context_.on_failure(place.second, "its drive seems not to be mounted, so its entries are kept (" +
                                            std::to_string(paths.size()) +
                                            "); if the files are gone, give --drop-absent");
    }
    devices_met_.clear();
  }

  // Whether the walk could not, or was told not to, look there.
  bool is_unseen(std::string_view path) const {
    for (; !unseen_.empty() && !path.empty(); path = path.substr(0, path.rfind('/'))) {
      if (unseen_.contains(path)) return true;
    }
    return unseen_.contains("/");
  }

  void update_file(const std::string& path, const Version& version) {
    drop_rows_before(path);
    const bool is_listed = row() != nullptr && row()->path == path;
    Version::Stamp remounted = is_listed ? row()->version.stamp() : Version::Stamp();
    if (is_listed && (remounted.inode == version.stamp().inode || remounted.modified_ns == version.stamp().modified_ns))
      devices_met_.insert(remounted.device);
    remounted.device = version.stamp().device;
    const bool unchanged = is_listed && row()->was_settled && remounted == version.stamp();
    if (unchanged && row()->version != version) index_.put({path, version, true, row()->digest});
    if (is_listed) next_row();
    if (unchanged) {
      ++counts.unchanged;
      context_.engine.count_done(version.size());
      return;
    }
    if (is_listed) index_.erase(path);
    queue_->add({path, NameOrigin::kFound, function_,
                 [this, asked_ns = file_clock_ns()](const std::string& name, FileOutcome& outcome) {
                   outcome.require_stated_size();
                   if (outcome.error) {
                     context_.on_failure(name, outcome.error->what());
                     return;
                   }
                   index_.put({name, outcome.version, outcome.version.was_settled_at(asked_ns),
                               outcome.output.first(context_.parameters.length)});
                   ++counts.hashed;
                   counts.hashed_bytes += outcome.output.size;
                   commit_if_due();
                 },
                 version});
  }

  void commit_if_due() {
    if (Clock::now() < commit_due_) return;
    index_.commit();
    commit_due_ = Clock::now() + std::chrono::seconds(1);
  }

  void finish() {
    queue_->finish();
    commit_if_due();
  }

  static constexpr int64_t kPageRows = 4096;

  Index& index_;
  const Context& context_;
  const bool drops_absent_;
  const OwnFile own_;
  const std::shared_ptr<const HashFunction> function_;
  const std::unique_ptr<FileQueue> queue_;
  std::string to_;
  std::vector<IndexRow> page_;
  size_t next_ = 0;
  std::set<std::string, std::less<>> unseen_;
  std::vector<std::pair<std::string, uint64_t>> folders_;  // that the walk is in, with their devices
  std::map<std::pair<uint64_t, std::string>, std::vector<std::string>> elsewhere_;  // by old device, and folder
  std::set<uint64_t> devices_met_;                                                  // by their old numbers
  Clock::time_point commit_due_ = Clock::now() + std::chrono::seconds(1);
};

}  // namespace

UpdateCounts update_index(Index& index, const std::vector<std::string>& paths, const Filter& filter,
                          const Context& context, bool drops_absent) {
  Updater updater(index, context, drops_absent);
  for (const std::string& path : paths) {
    const std::optional<PathStatus> status = context.status_or_failure(path);
    if (!status) continue;
    if (S_ISDIR(status->mode)) {
      index.commit();  // an earlier argument may overlap this one
      updater.update_folder(status->real_path, context.storage.filter_under(path, filter));
    } else {
      updater.update_named_file(status->real_path, status->version);
    }
  }
  index.commit();
  return updater.counts;
}

}  // namespace hopsum::dedup
