// The digests of files and of whole folders.
#include <algorithm>
#include <thread>

#include "image/image.h"
#include "input/descriptor.h"
#include "manifest/function_guess.h"
#include "manifest/resumption.h"
#include "manifest/tree_digest.h"
#include "storage/function_policy.h"
#include "storage/progress_scope.h"
#include "storage/url_rules.h"
#include "support/line_reader.h"
#include "support/text.h"

namespace hopsum {
namespace {

using Kind = WalkEntry::Kind;

class HashJob {
 public:
  HashJob(Session& session, const HashRequest& request, ManifestListener& listener, bool hashes_trees)
      : session_(session), request_(request), hashes_trees_(hashes_trees), tally_(listener) {}

  Totals run() {
    if (request_.paths_from) resumption_.check_is_not(*request_.paths_from);
    writer_.check_is_no_data_in(request_.paths);
    const ProgressScope progress(session_, [&](const std::atomic<bool>& stop) -> uint64_t {
      if (!request_.view.is_whole_file()) return request_.paths.size() == 1 ? image_size(stop) : 0;
      return request_.paths_from ? 0 : session_.storage().measure(request_.paths, walk_options(), stop);
    });
    for (const std::string& path : request_.paths) add_argument(path);
    if (request_.paths_from) add_listed(*request_.paths_from);
    queue_->finish();
    if (guess_ && !request_.function.algorithm && tally_.has_only_mismatches())
      tally_.note(other_function_error("the digest does not match", request_.expected->size()));
    writer_.commit_if_whole(resumption_.end_hashing() ? remedy::kResume : "");
    if (tally_.totals.ok) resumption_.discard();
    return tally_.totals;
  }

 private:
  std::shared_ptr<const HashFunction> choose_function() {
    if (!request_.expected) return function_of(request_.function, session_, request_.more_algorithms);
    const Bytes& expected = *request_.expected;
    CheckPolicy policy(request_.function, session_);
    if (hashes_trees_) return policy.function_to_give(expected);
    guess_.emplace(session_, FunctionGuess::Settings{policy.candidates_for(expected.size(), ""), expected.size(),
                                                     request_.view, request_.caching});
    guess_->try_files(request_.paths,
                      [&](size_t /*index*/, ByteView digest) { return std::ranges::equal(digest, expected); });
    policy.take_untagged_as(guess_->likeliest());
    return policy.function_to_give(expected);
  }

  std::vector<Algorithm> algorithms_in_order() const {
    std::vector<Algorithm> algorithms{request_.function.algorithm.value_or(kKt128)};
    for (const Algorithm& more : request_.more_algorithms) {
      if (std::ranges::count(algorithms, more) == 0) algorithms.push_back(more);
    }
    return algorithms;
  }

  void note_image(const Image& image) {
    if (request_.manifest) image.check_is_not(request_.manifest->path);
    image_size_ = image.size.value_or(0);
  }

  void add_listed(const std::string& list) {
    require_local(list);
    const bool is_verbatim = request_.format.zero_terminated;
    LineReader lines(with_error_prefix(list, [&] { return open_input(list); }), is_verbatim ? '\0' : '\n',
                     size_t{4} << 20);
    while (std::optional<std::string_view> name = with_error_prefix(list, [&] { return lines.next(); })) {
      if (!is_verbatim && lines.line_number() == 1)
        name = with_error_prefix(list, [&] { return without_byte_order_mark(*name); });
      if (!is_verbatim && name->ends_with('\r')) name->remove_suffix(1);
      if (name->find('\0') != std::string_view::npos) refuse(list + ": it has zero bytes", remedy::kZeroTerminated);
      if (name->empty()) continue;
      const std::string path = *name == "-" ? "./-" : std::string(*name);
      if (may_be_work_file(path) && is_work_file(path)) continue;
      resumption_.check_is_not(path);
      add_listed_name(list, path);
    }
    if (argument_ == 0) tally_.fail("", {ErrorKind::kNotFound, list + ": nothing was hashed: it lists no file"});
  }

  void add_listed_name(const std::string& list, std::string path) {
    try {
      path = session_.storage().urls().resolve(list, path);
    } catch (const Error& error) {
      ++argument_;
      return queue_->then([this, name = without_secrets(path), error] { fail(name, error); });
    }
    add_argument(path);
  }

  void add_argument(const std::string& path) {
    ++argument_;
    if (hashes_trees_) return hash_tree(path);
    const PathStatus status =
        request_.recursive && path != "-" ? session_.storage().find(path).value_or(PathStatus()) : PathStatus();
    if (!S_ISDIR(status.mode)) return add_file({.path = path, .version = status.version});
    walk_folder(path, *function_, [&](const WalkEntry& entry) { add_file(FileRequest::of(entry, nullptr, nullptr)); });
  }

  WalkOptions walk_options() const {
    return {request_.selection.filter, resumption_.resumes(),
            request_.selection.links.value_or(hashes_trees_ ? Links::kRefuseOutside : Links::kFilesOutside)};
  }

  // Gives `take` each file to hash, and for a tree each link. What is passed over is reported in its turn.
  void walk_folder(const std::string& folder, const HashFunction& function, const Visit& take) {
    WalkOptions how = walk_options();
    if (const FileQueue::Options queue = resumption_.queue_options(); !resumption_.resumes())
      how.hash_ahead = {function.unkeyed(), queue.caching, queue.in_turn_size, queue.before_waiting,
                        queue.watches_writes};
    EmptyWalk empty(how.filter, hashes_trees_);
    session_.storage().walk(folder, how, [&](const WalkEntry& entry) {
      if (entry.kind == Kind::kFile && own_file_.is(entry, session_.storage())) return;
      empty.note(entry);
      if (entry.kind == Kind::kFile || (entry.kind == Kind::kLink && hashes_trees_)) {
        take(entry);
      } else if (entry.kind == Kind::kUnreadable) {
        queue_->then([this, path = entry.path, error = entry.error()] { fail(path, error); });
      } else if (entry.kind == Kind::kSpecial || entry.kind == Kind::kLink) {
        queue_->then([this, path = entry.path, what = entry.why] { tally_.listener.on_skipped(path, what); });
      }
    });
    if (const std::optional<Error> error = empty.failure())
      queue_->then([this, folder, error] { fail(folder, *error); });
  }

  void add_file(FileRequest file) {
    if (std::optional<HashOutput> digest =
            resumption_.resumes() ? resumption_.recall({argument_, file.path}, file.version) : std::nullopt) {
      queue_->then([this, path = file.path, digest = std::move(*digest)] { report(path, digest); });
      return;
    }
    if (const std::optional<FileOutcome> read = guess_ ? guess_->take(file.path, *function_) : std::nullopt)
      return queue_->then([this, path = file.path, digest = read->output] { report(path, digest); });
    file.function = function_;
    file.has_expected_digest = request_.expected.has_value();
    file.done = [this, argument = argument_](const std::string& name, FileOutcome& outcome) {
      if (outcome.error) return fail(name, with_remedy_for_folder(*outcome.error));
      resumption_.remember({argument, name}, outcome);
      report(name, outcome.output);
    };
    queue_->add(std::move(file));
  }

  Error with_remedy_for_folder(const Error& error) const {
    const bool is_folder = std::string_view(error.what()) == system_error(EISDIR).what();
    const bool could_walk = !request_.expected && request_.view.is_whole_file();
    return is_folder && could_walk ? Error(error.kind(), error.what(), remedy::kRecursive) : error;
  }

  void hash_tree(const std::string& folder) {
    TreeDigest tree(function_);
    const uint64_t failures_before = failures_;
    const TreeDigest::OnFailure on_failure = std::bind_front(&HashJob::fail, this);
    walk_folder(folder, *tree.file_function(), [&](const WalkEntry& entry) { tree.add(entry, *queue_, on_failure); });
    queue_->finish();
    if (tree.is_empty()) return;
    failures_ == failures_before ? report(folder, tree.finish())
                                 : fail(folder, {ErrorKind::kIo, "no digest, since not all of it could be read"});
  }

  void report(const std::string& name, const HashOutput& digest) {
    tally_.count_file(digest.size);
    if (!request_.expected) return writer_.add(name, digest);
    const bool is_unchanged = matches(digest, *request_.expected);
    if (is_unchanged) tally_.count_proof(members_of(function_->parameters().algorithm));
    tally_.add({is_unchanged ? Status::kUnchanged : Status::kChanged, name});
  }

  void fail(const std::string& name, const Error& error) {
    ++failures_;
    tally_.fail(name, error);
  }

  // It is known once the image has been opened.
  uint64_t image_size(const std::atomic<bool>& stop) const {
    while (image_size_ == 0 && !stop) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return image_size_;
  }

  Session& session_;
  const HashRequest& request_;
  const bool hashes_trees_;
  Tally tally_;
  std::optional<FunctionGuess> guess_;
  const std::shared_ptr<const HashFunction> function_ = choose_function();
  ManifestWriter writer_{request_.manifest, request_.format, *function_, tally_, algorithms_in_order()};
  Resumption resumption_{session_,
                         writer_,
                         tally_,
                         {request_.paths, function_, request_.caching, request_.recursive && !hashes_trees_,
                          request_.manifest && request_.manifest->resume}};
  const OwnFile own_file_{request_.manifest ? request_.manifest->path : request_.own_file.value_or("")};
  const std::unique_ptr<FileQueue> queue_ =
      open_queue(session_, request_.view, resumption_.queue_options(), std::bind_front(&HashJob::note_image, this));
  uint64_t argument_ = 0, failures_ = 0;
  std::atomic<uint64_t> image_size_ = 0;
};

void check_request(const HashRequest& request, bool hashes_trees) {
  if (request.manifest && request.paths.empty() && !request.paths_from)
    throw RequestError("there is nothing to hash, so no manifest is written");
  if (request.expected && request.manifest) throw RequestError("a digest is either checked or written to a manifest");
  if (!request.view.is_whole_file() && (request.recursive || hashes_trees))
    throw RequestError("an image format or a range is for files that are named, and not for folders");
  if (!request.more_algorithms.empty() &&
      (hashes_trees || request.expected || request.format.form == LineFormat::Form::kRaw))
    throw RequestError("several functions at once are only for lines of files' digests");
  if (request.function.algorithm != kKoala) return;
  if (hashes_trees) throw RequestError("a tree digest needs a collision-resistant hash, which Koala is not");
  if (!request.view.is_whole_file()) throw RequestError("Koala takes no image format and no range");
}

Totals run_hash_job(Session& session, HashRequest request, ManifestListener& listener, bool hashes_trees) {
  check_request(request, hashes_trees);
  session.storage().urls().take_all(request.paths);
  return HashJob(session, request, listener, hashes_trees).run();
}

}  // namespace

Totals hash_files(Session& session, const HashRequest& request, ManifestListener& listener) {
  return run_hash_job(session, request, listener, false);
}

Totals hash_trees(Session& session, const HashRequest& request, ManifestListener& listener) {
  return run_hash_job(session, request, listener, true);
}

}  // namespace hopsum
