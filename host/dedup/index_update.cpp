#include "dedup/index_update.h"

#include <filesystem>
#include <set>

#include "dataset/file_queue.h"

namespace hopsum::dedup {
namespace {

namespace fs = std::filesystem;
using Kind = WalkEntry::Kind;
using Clock = std::chrono::steady_clock;

// Goes through the index's rows beside the walk, since both are in the byte order of the paths.
class Updater {
 public:
  Updater(Index& index, const Context& context)
      : index_(index),
        context_(context),
        own_path_(fs::canonical(index.path())),
        function_(std::make_shared<const HashFunction>(context.parameters)),
        queue_(context.engine, {.before_waiting = [this] { commit_if_due(); }}) {}

  void update_folder(const std::string& folder, const Filter& filter) {
    start_rows(inside(folder), past(folder));
    walk(folder, {filter, true}, context_.engine, [&](const WalkEntry& entry) {
      if (entry.kind == Kind::kFile) update_file(entry.path, entry.version);
      if (entry.kind == Kind::kUnreadable) context_.on_failure(entry.path, entry.why);
      if (entry.kind == Kind::kUnreadable || entry.kind == Kind::kFiltered) unseen_.insert(entry.path);
    });
    drop_rows_before(to_);
    finish();
  }

  void update_named_file(const std::string& path, const FileVersion& version) {
    start_rows(path, path + '\0');
    update_file(path, version);
    finish();
  }

  UpdateCounts counts;

 private:
  static std::string inside(const std::string& folder) { return folder.ends_with('/') ? folder : folder + '/'; }
  static std::string past(const std::string& folder) {
    return inside(folder).substr(0, inside(folder).size() - 1) + '0';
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
      index_.erase(row()->path);
      ++counts.dropped;
    }
  }

  // Whether the walk could not, or was told not to, look there.
  bool is_unseen(std::string_view path) const {
    for (; !unseen_.empty() && !path.empty(); path = path.substr(0, path.rfind('/'))) {
      if (unseen_.contains(path)) return true;
    }
    return unseen_.contains("/");
  }

  void update_file(const std::string& path, const FileVersion& version) {
    if (path.starts_with(own_path_) && (path == own_path_ || path == own_path_ + "-journal")) return;
    drop_rows_before(path);
    const bool is_listed = row() != nullptr && row()->path == path;
    const bool unchanged = is_listed && row()->was_settled && row()->version == version;
    if (is_listed) next_row();
    if (unchanged) {
      ++counts.unchanged;
      context_.engine.runtime().progress += version.size;
      return;
    }
    if (is_listed) index_.erase(path);
    queue_.add(
        {path, true, function_, [this, asked_ns = file_clock_ns()](const std::string& name, FileOutcome& outcome) {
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
         }});
  }

  void commit_if_due() {
    if (Clock::now() < commit_due_) return;
    index_.commit();
    commit_due_ = Clock::now() + std::chrono::seconds(1);
  }

  void finish() {
    queue_.finish();
    commit_if_due();
  }

  static constexpr int64_t kPageRows = 4096;

  Index& index_;
  const Context& context_;
  const std::string own_path_;
  const std::shared_ptr<const HashFunction> function_;
  FileQueue queue_;
  std::string to_;
  std::vector<IndexRow> page_;
  size_t next_ = 0;
  std::set<std::string, std::less<>> unseen_;
  Clock::time_point commit_due_ = Clock::now() + std::chrono::seconds(1);
};

}  // namespace

UpdateCounts update_index(Index& index, const std::vector<std::string>& paths, const Filter& filter,
                          const Context& context) {
  Updater updater(index, context);
  for (const std::string& path : paths) {
    std::error_code error;
    const std::string real = fs::canonical(path, error);
    struct stat status{};
    if (error || stat(real.c_str(), &status) != 0) {
      context.on_failure(path, error ? error.message() : system_error(errno).what());
    } else if (S_ISDIR(status.st_mode)) {
      index.commit();  // an earlier argument may overlap this one
      updater.update_folder(real, filter);
    } else if (S_ISREG(status.st_mode)) {
      updater.update_named_file(real, FileVersion::of(status));
    } else {
      context.on_failure(path, "it is neither a regular file nor a folder");
    }
  }
  index.commit();
  return updater.counts;
}

}  // namespace hopsum::dedup
