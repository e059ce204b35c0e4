// A daemon's walk, as the entries that a local one would give.
#include <algorithm>

#include "remote/same_storage.h"
#include "remote/server_storage.h"

namespace hopsum::remote {
namespace {

using Kind = WalkEntry::Kind;

class WalkReader {
 public:
  WalkReader(Fleet& fleet, Engine& engine, v1::WalkRequest request, const std::string& folder,
             const WalkOptions& options, const Visit& visit)
      : retry_(fleet),
        engine_(engine),
        request_(std::move(request)),
        folder_(folder),
        ahead_(options.hash_ahead),
        visit_(visit) {}

  void run() {
    for (v1::WalkResponse response; next(response);) {
      count_progress(response);
      for (const v1::Entry& entry : response.entries()) take(entry);
      if (!response.entries().empty()) request_.set_after(after_path_of(*response.entries().rbegin()));
    }
    leave_folders_until(std::nullopt);
  }

 private:
  struct Folder {
    std::string relative;
    Version version;
  };

  static std::string after_path_of(const v1::Entry& entry) {
    return entry.path() + (entry.kind() == v1::Entry::KIND_FOLDER && !entry.path().empty() ? "/" : "");
  }

  // Only the call is retried, and not the visits that its responses lead to.
  bool next(v1::WalkResponse& response) {
    if (ahead_ && ahead_->before_waiting && !(call_ && call_->has_response())) ahead_->before_waiting();
    try {
      return retry_.run([&](const Connection& daemon) {
        std::unique_ptr<RawCall> call = std::move(call_);
        if (!call) {
          call = std::make_unique<RawCall>(daemon, "Walk");
          call->write_last(request_);
          done_bytes_ = 0;
        }
        const bool has_more = call->read(response);
        call_ = std::move(call);
        if (!response.entries().empty()) retry_.note_progress();
        return has_more;
      });
    } catch (const Error& error) {
      if (request_.has_after() || error.ends_the_job()) throw error.about(folder_);
      enter("", {}, error);
      return false;
    }
  }

  // Large files are counted as they are read, and the rest as they come.
  void count_progress(const v1::WalkResponse& response) {
    const auto done = static_cast<uint64_t>(response.done_bytes());
    if (done > done_bytes_) reported_bytes_ += done - std::exchange(done_bytes_, done);
    for (const v1::Entry& entry : response.entries()) listed_bytes_ += entry.result().total_bytes();
    const uint64_t counted = std::max(reported_bytes_, listed_bytes_);
    engine_.count_done(counted - std::exchange(counted_bytes_, counted));
  }

  const std::string& path_of(const std::string& relative) {
    return relative.empty() ? folder_ : path_.assign(prefix_).append(relative);
  }

  void leave_folders_until(const std::optional<std::string_view>& relative) {
    for (; !folders_.empty(); folders_.pop_back()) {
      const std::string& folder = folders_.back().relative;
      if (relative &&
          (folder.empty() || (relative->starts_with(folder) && relative->substr(folder.size()).starts_with('/'))))
        return;
      visit_({Kind::kFolderEnd, path_of(folder), folder, folders_.back().version});
    }
  }

  void enter(const std::string& relative, const Version& version, const Error& error,
             std::optional<int64_t> mount_born_ns = {}, bool is_linked = false) {
    const std::string why = error.what();
    visit_({Kind::kFolder, path_of(relative), relative, version, why, is_linked, "", error.kind(), nullptr, "",
            mount_born_ns});
    if (!why.empty()) visit_({Kind::kUnreadable, path_of(relative), relative, {}, why, false, "", error.kind()});
    folders_.push_back({relative, version});
  }

  void take(const v1::Entry& entry) {
    const auto* kinds =
        std::ranges::find(wire::kEntryKinds, entry.kind(), [](const auto& each) { return each.second; });
    if (kinds == std::end(wire::kEntryKinds)) throw bad_response();
    const std::string& relative = entry.path();
    const Version version = wire::version_of(entry.version());
    leave_folders_until(relative);
    if (kinds->first == Kind::kFolder) {
      return enter(relative, version, error_of(entry.failure()),
                   entry.has_mount_born_ns() ? std::optional(entry.mount_born_ns()) : std::nullopt, entry.linked());
    }
    const bool is_hashed =
        kinds->first == Kind::kFile && request_.has_function() && (entry.has_result() || entry.has_failure());
    visit_({kinds->first, path_of(relative), relative, version,
            kinds->first == Kind::kUnreadable ? entry.failure().message() : entry.description(), entry.linked(),
            entry.target(), kind_of(entry.failure().code()),
            is_hashed ? std::make_shared<FileOutcome>(outcome_of(entry, *ahead_->parameters)) : nullptr,
            entry.failure().remedy()});
  }

  Retry retry_;
  Engine& engine_;
  v1::WalkRequest request_;
  const std::string &folder_, prefix_ = with_slash(folder_);
  const std::optional<HashAhead>& ahead_;
  const Visit& visit_;
  std::unique_ptr<RawCall> call_;
  std::vector<Folder> folders_;
  std::string path_;
  uint64_t done_bytes_ = 0, reported_bytes_ = 0, listed_bytes_ = 0, counted_bytes_ = 0;
};

}  // namespace

void DaemonStorage::walk_exactly(const std::string& folder, const WalkOptions& options, const Visit& visit) {
  check_same_storage(fleet_, {absolute(folder)});
  v1::WalkRequest request;
  *request.mutable_folder() = folder_of(folder, options);
  if (options.after) request.set_after(*options.after);
  // With several daemons, the walk only lists the files and their sizes, and a queue then shares them out.
  const bool hashes = options.hash_ahead && fleet_.size() == 1;
  request.set_versions(options.with_versions || (options.hash_ahead && !hashes));
  if (hashes) {
    *request.mutable_function() = function_of(*options.hash_ahead->parameters);
    wire::put_caching(options.hash_ahead->caching, request);
    request.set_watch_writes(options.hash_ahead->watches_writes);
    if (options.hash_ahead->below_size < INT64_MAX)
      request.set_hash_below_bytes(static_cast<int64_t>(options.hash_ahead->below_size));
  }
  WalkReader(fleet_, engine(), std::move(request), folder, options, visit).run();
}

}  // namespace hopsum::remote
