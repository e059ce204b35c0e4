// The calls that answer with entries, and the tree digest that is made of them.
#include <algorithm>

#include "calls/threaded_call.h"
#include "manifest/tree_digest.h"
#include "support/url.h"

namespace hopsum::server {
namespace {

using Kind = WalkEntry::Kind;

constexpr uint64_t kMaxPatterns = 4096;

// About what a queue of files and the folders that are being listed take.
constexpr uint64_t kWalkMemory = 2 * Limits::kMiB;

WalkOptions walk_options_of(const v1::Folder& folder, Links by_default) {
  check_limit(folder.includes_size() + folder.excludes_size(), kMaxPatterns, "patterns");
  if (!v1::Links_IsValid(folder.links())) refuse("there is no such value of links");
  return {{{folder.includes().begin(), folder.includes().end()}, {folder.excludes().begin(), folder.excludes().end()}},
          false,
          folder.links() == v1::LINKS_UNSPECIFIED ? by_default : wire::links_of(folder.links())};
}

// Gathers results into responses.
template <class Response>
class GatheringCall : public ThreadedCall {
 public:
  using ThreadedCall::ThreadedCall;

 protected:
  std::unique_ptr<FileQueue> make_queue(const auto& request, Storage& storage) {
    return storage.queue({.caching = wire::caching_of(request),
                          .before_waiting = [this] { flush(); },
                          .on_progress = [this](uint64_t bytes) { note_progress<Response>(bytes); },
                          .watches_writes = request.watch_writes()});
  }

  void put_outcome(const FileOutcome& outcome, const HashFunction& function, v1::Entry& entry) {
    entry.set_kind(v1::Entry::KIND_FILE);
    if (outcome.error) return put_failure(*outcome.error, *entry.mutable_failure());
    wire::put(outcome.version, *entry.mutable_version());
    put_digest(outcome.output, function.parameters(), *entry.mutable_result());
  }

  // The response to add an entry to. `size` estimates the entry's bytes, apart from the fields that every file has.
  Response& with_room_for(size_t size) {
    check_running();
    if (gathered_ >= kResponseSize) flush();
    gathered_ += size + 128;
    return response_;
  }

  void flush() {
    if (std::exchange(gathered_, 0) == 0) return;
    response_.set_done_bytes(done_bytes());
    send(response_);
    response_.Clear();
  }

 private:
  Response response_;
  size_t gathered_ = 0;
};

class WalkCall : public GatheringCall<v1::WalkResponse> {
 public:
  using GatheringCall::GatheringCall;

 private:
  void serve() override {
    v1::WalkRequest request;
    receive_only(request);
    const Hold memory = keep(context_.held, kWalkMemory + request.SpaceUsedLong());
    const std::string& folder = request.folder().path();
    const uint64_t below =
        request.has_hash_below_bytes() ? non_negative(request.hash_below_bytes(), "hash_below_bytes") : UINT64_MAX;
    WalkOptions options = walk_options_of(request.folder(), Links::kFilesOutside);
    options.with_versions = request.versions() || request.has_hash_below_bytes();
    if (request.has_after()) options.after = request.after();
    if (request.has_function()) function_ = std::make_shared<const HashFunction>(parameters_of(request.function()));
    prefix_size_ = with_slash(folder).size();

    const std::unique_ptr<FileSystem> files = context_.roots.for_walk_of(folder);
    const std::unique_ptr<Storage> storage = context_.storage(read_limit_, files.get());
    const std::unique_ptr<FileQueue> queue = make_queue(request, *storage);
    bool follows_failed_folder = false;  // the walk then repeats the error that the folder's own entry has
    const auto visit = [&](const WalkEntry& found) {
      check_running();
      if (std::exchange(follows_failed_folder, found.kind == Kind::kFolder && !found.why.empty()) ||
          found.kind == Kind::kFolderEnd)
        return;
      if (!function_) return add(found);
      if (found.kind == Kind::kFile && found.version.size() < below) {
        queue->add(FileRequest::of(found, function_,
                                   [this, is_linked = found.is_linked](const std::string& path, FileOutcome& outcome) {
                                     add(path, is_linked, outcome);
                                   }));
      } else {
        queue->then([this, path = found.path, kind = found.kind, version = found.version, error = found.error(),
                     is_linked = found.is_linked, target = found.target, mount_born_ns = found.mount_born_ns] {
          add({kind, path, "", version, error.what(), is_linked, target, error.kind(), nullptr, error.remedy(),
               mount_born_ns});
        });
      }
    };
    storage->walk_exactly(folder, options, visit);
    queue->finish();
    flush();
  }

  v1::Entry& new_entry(const std::string& path, bool is_linked, size_t more_size) {
    v1::Entry& entry = *with_room_for(path.size() + more_size).add_entries();
    entry.set_path(std::string_view(path).substr(std::min(prefix_size_, path.size())));
    entry.set_linked(is_linked);
    return entry;
  }

  void add(const std::string& path, bool is_linked, const FileOutcome& outcome) {
    put_outcome(outcome, *function_, new_entry(path, is_linked, function_->parameters().length));
  }

  void add(const WalkEntry& found) {
    v1::Entry& entry = new_entry(found.path, found.is_linked, found.target.size());
    entry.set_kind(
        std::ranges::find(wire::kEntryKinds, found.kind, [](const auto& kinds) { return kinds.first; })->second);
    if (found.version != Version()) wire::put(found.version, *entry.mutable_version());
    if (found.mount_born_ns) entry.set_mount_born_ns(*found.mount_born_ns);
    if (found.kind == Kind::kLink) entry.set_target(found.target);
    if (found.kind == Kind::kLink || found.kind == Kind::kSpecial) entry.set_description(found.why);
    if (found.kind != Kind::kFiltered && entry.description().empty() && !found.why.empty())
      put_failure(found.error(), *entry.mutable_failure());
  }

  std::shared_ptr<const HashFunction> function_;
  size_t prefix_size_ = 0;
};

class DescribeCall : public GatheringCall<v1::DescribeFilesResponse> {
 public:
  using GatheringCall::GatheringCall;

 private:
  void serve() override {
    receive_only(request_,
                 RepeatedLimit{{v1::DescribeFilesRequest::kFilesFieldNumber}, Limits::kPaths, "paths in one request"});
    const Hold memory = keep(context_.held, kWalkMemory + request_.SpaceUsedLong());
    check_limit(request_.prefix().size(), 4096, "bytes of prefix");
    storage_ = context_.storage(request_.has_function() ? read_limit_ : nullptr);
    if (request_.has_function()) {
      hash_all();
    } else {
      for (const v1::DescribeFilesRequest::File& file : request_.files()) describe(request_.prefix() + file.path());
    }
    flush();
  }

  void hash_all() {
    const auto function = std::make_shared<const HashFunction>(parameters_of(request_.function()));
    const std::unique_ptr<FileQueue> queue = make_queue(request_, *storage_);
    const auto done = [&](const std::string& /*path*/, FileOutcome& outcome) {
      put_outcome(outcome, *function, *with_room_for(function->parameters().length).add_files()->mutable_entry());
    };
    for (const v1::DescribeFilesRequest::File& file : request_.files()) {
      const std::string path = request_.prefix() + file.path();
      queue->add({as_file_name(path), file.no_follow() ? NameOrigin::kFound : NameOrigin::kGiven, function, done});
    }
    queue->finish();
  }

  void describe(const std::string& path) {
    v1::DescribeFilesResponse::File found;
    v1::Entry& entry = *found.mutable_entry();
    try {
      if (request_.footprints()) {
        const DiskUse footprint = is_url(path) ? storage_->disk_use({path})[0] : DiskUse::of(path, context_.roots);
        found.mutable_footprint()->set_own_bytes(static_cast<int64_t>(footprint.own_bytes));
        found.mutable_footprint()->set_may_be_view(footprint.may_be_a_view);
      } else {
        const PathStatus status = storage_->status(path);
        entry.set_kind(S_ISREG(status.mode)   ? v1::Entry::KIND_FILE
                       : S_ISDIR(status.mode) ? v1::Entry::KIND_FOLDER
                                              : v1::Entry::KIND_SPECIAL);
        entry.set_linked(status.is_link);
        const bool is_trusted = !request_.watch_writes() || !S_ISREG(status.mode) || storage_->watch_writes(path);
        wire::put(is_trusted ? status.version : status.version.untrusted(), *entry.mutable_version());
        found.mutable_details()->set_mode(status.mode);
        found.mutable_details()->set_real_path(status.real_path);
      }
    } catch (const Error& error) {
      entry.set_kind(v1::Entry::KIND_UNREADABLE);
      put_failure(error, *entry.mutable_failure());
    }
    v1::DescribeFilesResponse& response = with_room_for(found.details().real_path().size());
    *response.add_files() = std::move(found);
  }

  v1::DescribeFilesRequest request_;
  std::unique_ptr<Storage> storage_;
};

class TreeCall : public ThreadedCall {
 public:
  using ThreadedCall::ThreadedCall;

 private:
  void serve() override {
    v1::HashTreeRequest request;
    receive_only(request);
    const Hold memory = keep(context_.held, kWalkMemory + request.SpaceUsedLong());
    const Parameters parameters = parameters_of(request.function());
    TreeDigest tree(std::make_shared<const HashFunction>(parameters));
    const std::string& folder = request.folder().path();
    const std::unique_ptr<FileSystem> files = context_.roots.for_walk_of(folder);
    const std::unique_ptr<Storage> storage = context_.storage(read_limit_, files.get());
    const std::unique_ptr<FileQueue> queue =
        storage->queue({.caching = request.direct() ? Caching::kDirect : Caching::kAuto,
                        .on_progress = [this](uint64_t /*bytes*/) { check_running(); }});
    const auto fail = [](const std::string& path, const Error& error) {
      throw error.ends_the_job() ? error : error.about(path);
    };
    const auto visit = [&](const WalkEntry& entry) {
      check_running();
      if (entry.kind == Kind::kUnreadable) fail(entry.path, entry.error());
      tree.add(entry, *queue, fail);
    };
    storage->walk_exactly(folder, walk_options_of(request.folder(), Links::kRefuseOutside), visit);
    queue->finish();
    if (tree.is_empty()) throw Error(ErrorKind::kNotFound, "nothing was hashed: no file is found in the folder");
    v1::HashTreeResponse response;
    put_digest(tree.finish(), parameters, *response.mutable_result());
    send(response);
  }
};

}  // namespace

std::shared_ptr<Call> make_walk_call(Context& context, Port& port) { return std::make_shared<WalkCall>(context, port); }

std::shared_ptr<Call> make_describe_call(Context& context, Port& port) {
  return std::make_shared<DescribeCall>(context, port);
}

std::shared_ptr<Call> make_tree_call(Context& context, Port& port) { return std::make_shared<TreeCall>(context, port); }

}  // namespace hopsum::server
