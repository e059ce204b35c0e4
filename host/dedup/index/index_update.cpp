// Brings an index up to date, and reads only the files that are new or may have changed.
#include <map>
#include <set>

#include "dedup/index/index_query.h"
#include "storage/progress_scope.h"
#include "support/url.h"

namespace hopsum::dedup {
namespace {

using Kind = WalkEntry::Kind;
using Clock = std::chrono::steady_clock;

// Goes through the index's rows beside the walk, since both are in the byte order of the paths.
class Updater {
 public:
  Updater(Index& index, Context& context, bool drops_absent)
      : index_(index),
        context_(context),
        drops_absent_(drops_absent),
        own_(index.path()),
        function_(std::make_shared<const HashFunction>(context.parameters)),
        queue_(context.storage.queue({.before_waiting = [this] { commit_if_due(); }, .watches_writes = true})) {}

  void update_folder(const std::string& folder, const Filter& filter) {
    const std::string from = with_slash(folder), to = from.substr(0, from.size() - 1) + '0';  // which follows '/'
    start_rows(from, to);
    drives_.saved_folders = index_.folders(from, to);
    context_.storage.walk(folder, {filter, true}, [&](const WalkEntry& entry) {
      if (entry.kind == Kind::kFile && is_own(entry)) return;
      drives_.note(entry);
      if (entry.kind == Kind::kFile) update_file(entry.path, entry.version);
      if (entry.kind == Kind::kUnreadable) context_.fail(entry.path, entry.error());
      if (entry.kind == Kind::kUnreadable || entry.kind == Kind::kFiltered) unseen_.insert(entry.path);
    });
    pass_rows_before(to);
    drop_what_is_gone();
    finish();
    if (const auto folders = drives_.folders_to_save(); folders != drives_.saved_folders)
      index_.replace_folders(from, to, folders);
  }

  void update_named_file(const std::string& path, const Version& version) {
    start_rows(path, path + '\0');
    if (!is_own({Kind::kFile, path, ""})) update_file(path, version);
    finish();
  }

  IndexTotals totals;

 private:
  bool is_own(const WalkEntry& entry) const {
    if (!entry.path.ends_with("-journal")) return own_.is(entry, context_.storage);
    const std::string database = entry.path.substr(0, entry.path.rfind('-'));
    return own_.is(entry, context_.storage) || own_.is({Kind::kFile, database, ""}, context_.storage);
  }

  void start_rows(const std::string& from, std::string to) {
    to_ = std::move(to);
    unseen_.clear();
    not_found_.clear();
    drives_ = {};
    page_ = index_.rows(from, to_, kPageRows);
    next_ = 0;
  }

  const IndexRow* row() const { return next_ < page_.size() ? &page_[next_] : nullptr; }

  // This run puts rows only for paths that the walk has passed, so a later page never holds one of them.
  void next_row() {
    if (++next_ < page_.size()) return;
    page_ = index_.rows(page_.back().path + '\0', to_, kPageRows);
    next_ = 0;
  }

  void pass_rows_before(const std::string& path) {
    for (; row() != nullptr && row()->path < path; next_row()) not_found_.emplace_back(row()->path, row()->version);
  }

  void drop_what_is_gone() {
    std::map<std::string_view, uint64_t> unmounted;
    for (const auto& [path, version] : not_found_) {
      if (is_unseen(path)) {
        drives_.keep(path);
      } else if (const auto place = drops_absent_ ? std::nullopt : drives_.mount_point_of(path, version)) {
        drives_.keep(path);
        ++unmounted[*place];
        ++totals.kept;
      } else {
        index_.erase(path);
        ++totals.dropped;
      }
    }
    for (const auto& [place, count] : unmounted) context_.fail(std::string(place), AbsentDrives::failure(count));
  }

  // Whether the walk could not, or was told not to, look there.
  bool is_unseen(std::string_view path) const {
    for (; !unseen_.empty() && !path.empty(); path = path.substr(0, path.rfind('/'))) {
      if (unseen_.contains(path)) return true;
    }
    return unseen_.contains("/");
  }

  void update_file(const std::string& path, const Version& version) {
    pass_rows_before(path);
    const bool is_listed = row() != nullptr && row()->path == path;
    if (is_listed) drives_.note_survivor(row()->version, version);
    if (is_listed && version.looks_unedited_since(row()->version)) drives_.note_unchanged(path);
    const bool unchanged = is_listed && row()->was_settled && row()->version.is_same_on_any_mount(version);
    if (unchanged && row()->version != version) index_.put({path, version, true, row()->digest});
    if (is_listed) next_row();
    if (unchanged) {
      ++totals.unchanged;
      context_.session.count_done(version.size());
      return;
    }
    if (is_listed) index_.erase(path);
    queue_->add({path, NameOrigin::kFound, function_,
                 [this, asked_ns = file_clock_ns()](const std::string& name, FileOutcome& outcome) {
                   outcome.require_stated_size();
                   if (outcome.error) return context_.fail(name, *outcome.error);
                   index_.put({name, outcome.version, outcome.version.was_settled_at(asked_ns),
                               outcome.output.first(context_.parameters.length)});
                   ++totals.hashed;
                   totals.hashed_bytes += outcome.output.size;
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
  Context& context_;
  const bool drops_absent_;
  const OwnFile own_;
  const std::shared_ptr<const HashFunction> function_;
  const std::unique_ptr<FileQueue> queue_;
  std::string to_;
  std::vector<IndexRow> page_;
  size_t next_ = 0;
  std::set<std::string, std::less<>> unseen_;
  std::vector<std::pair<std::string, Version>> not_found_;
  AbsentDrives drives_;
  Clock::time_point commit_due_ = Clock::now() + std::chrono::seconds(1);
};

}  // namespace
}  // namespace hopsum::dedup

hopsum::IndexTotals hopsum::update_index(Session& session, const IndexRequest& request, Listener& listener) {
  require_local(request.index);
  std::ranges::for_each(request.paths, require_local);
  dedup::Indexes one;
  dedup::Index& index = one.emplace_back(request.index, dedup::identifying_function(request.function));
  dedup::Context context(session, listener, dedup::function_for(one, request.function));
  const ProgressScope progress(session, [&](const std::atomic<bool>& stop) {
    return context.storage.measure(request.paths, {request.filter}, stop);
  });
  dedup::Updater updater(index, context, request.drops_absent);
  for (const std::string& path : request.paths) {
    const std::optional<PathStatus> status = context.status_or_failure(path);
    if (!status) continue;
    if (S_ISDIR(status->mode)) {
      index.commit();  // an earlier argument may overlap this one
      updater.update_folder(status->real_path, context.storage.filter_under(path, request.filter));
    } else {
      updater.update_named_file(status->real_path, status->version);
    }
  }
  index.commit();
  updater.totals.ok = context.is_ok();
  return updater.totals;
}
