#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/image_queue.h"
#include "cli/report.h"
#include "common/progress.h"
#include "dataset/tree_digest.h"
#include "support/text.h"

namespace hopsum::cli {
namespace {

using Kind = WalkEntry::Kind;

class DigestCommand {
 public:
  DigestCommand(const Options& options, Console& console)
      : options_(options),
        console_(console),
        expectation_(options.expect ? std::optional(Expectation::of(options)) : std::nullopt),
        function_(expectation_ ? expectation_->function : options.function()),
        session_(Session::open(options, console)),
        destination_(options, console, session_, function_),
        queue_(open_queue(options, session_,
                          {options.caching(), [this] { destination_.flush(); }, destination_.resumable_size(),
                           [this](const FileRequest& request) { return destination_.hash_resumably(request); }},
                          [this](const Image& image) { note_image(image); })) {}

  void run() {
    if (session_.remote() != nullptr) session_.remote()->check(*function_->unkeyed());
    {
      const Progress progress(console_, session_.runtime().progress, [&](const std::atomic<bool>& stop) -> uint64_t {
        if (!options_.view().is_whole_file()) return options_.inputs.size() == 1 ? image_size_.load() : 0;
        return options_.files_from ? 0 : session_.storage().measure(options_.inputs, walk_options(), stop);
      });
      for (const std::string& input : options_.inputs) add_argument(input);
      if (options_.files_from) add_listed(*options_.files_from);
      queue_->finish();
    }
    destination_.commit();
  }

 private:
  void note_image(const Image& image) {
    if (options_.output && *options_.output != "-") check_is_no_layer(*options_.output, image);
    image_size_ = image.size.value_or(0);
  }

  void add_listed(const std::string& list) {
    LineReader lines(with_error_prefix(list, [&] { return open_input(list); }), options_.zero ? '\0' : '\n',
                     size_t{4} << 20);
    while (std::optional<std::string_view> name = with_error_prefix(list, [&] { return lines.next(); })) {
      if (!options_.zero && lines.line_number() == 1)
        name = with_error_prefix(list, [&] { return without_byte_order_mark(*name); });
      if (!options_.zero && name->ends_with('\r')) name->remove_suffix(1);
      if (name->find('\0') != std::string_view::npos)
        throw Error(ErrorKind::kIo, list + ": it has zero bytes; read such a list with -z");
      if (name->empty()) continue;
      const std::string path = *name == "-" ? "./-" : std::string(*name);
      if (may_be_work_file(path) && is_work_file(path)) continue;
      destination_.check_is_not(path);
      add_argument(path);
    }
    if (argument_ == 0) console_.fail(list + ": nothing was hashed: it lists no file");
  }

  void add_argument(const std::string& path) {
    ++argument_;
    if (options_.tree) {
      hash_tree(path);
    } else {
      const std::optional<PathStatus> status =
          options_.recursive && path != "-" ? session_.storage().find(path) : std::nullopt;
      status&& S_ISDIR(status->mode) ? add_folder(path)
                                     : add_file({.path = path, .version = status ? status->version : FileVersion()});
    }
  }

  WalkOptions walk_options() const {
    WalkOptions chosen = options_.walk_options(options_.tree ? Links::kRefuseOutside : Links::kFilesOutside);
    chosen.with_versions = destination_.resumes();
    return chosen;
  }

  // Gives `take` each file to hash, and for a tree each link. What is passed over is reported in its turn.
  void walk_folder(const std::string& folder, const HashFunction& function, const Visit& take) {
    WalkOptions how = walk_options();
    if (!destination_.resumes())
      how.hash_ahead = {function.unkeyed(), options_.caching(), destination_.resumable_size(),
                        [this] { destination_.flush(); }};
    EmptyWalk empty;
    session_.storage().walk(folder, how, [&](const WalkEntry& entry) {
      if (entry.kind == Kind::kFile && destination_.is_own(entry)) return;
      empty.note(options_, entry);
      if (entry.kind == Kind::kFile || (entry.kind == Kind::kLink && options_.tree)) {
        take(entry);
      } else if (entry.kind == Kind::kUnreadable) {
        queue_->then([this, path = entry.path, why = entry.why] { fail(path, why); });
      } else if (entry.kind == Kind::kSpecial || entry.kind == Kind::kLink) {
        queue_->then([this, path = entry.path, why = entry.why] { note_skipped(console_, path, why); });
      }
    });
    if (!empty.has_found) queue_->then([this, folder, why = empty.why()] { fail(folder, why); });
  }

  void add_folder(const std::string& folder) {
    walk_folder(folder, *function_,
                [&](const WalkEntry& entry) { add_file(FileRequest::of(entry, nullptr, nullptr)); });
  }

  void add_file(FileRequest request) {
    if (std::optional<HashOutput> digest =
            destination_.resumes() ? destination_.recall({argument_, request.path}, request.version) : std::nullopt) {
      session_.runtime().progress += digest->size;
      queue_->then([this, path = request.path, digest = std::move(*digest)] { report(path, digest); });
      return;
    }
    request.function = function_;
    request.done = [this, argument = argument_](const std::string& name, FileOutcome& outcome) {
      if (outcome.error) return fail(name, outcome.error->what());
      destination_.remember({argument, name}, outcome);
      report(name, outcome.output);
    };
    queue_->add(std::move(request));
  }

  void hash_tree(const std::string& folder) {
    TreeDigest tree(function_);
    const uint64_t failures_before = failures_;
    const TreeDigest::OnFailure on_failure = [this](const std::string& path, const Error& error) {
      fail(path, error.what());
    };
    walk_folder(folder, *tree.file_function(), [&](const WalkEntry& entry) { tree.add(entry, *queue_, on_failure); });
    queue_->finish();
    if (tree.is_empty()) return;
    failures_ == failures_before ? report(folder, tree.finish())
                                 : fail(folder, "no digest, since not all of it could be read");
  }

  void report(const std::string& name, const HashOutput& digest) {
    if (expectation_) {
      print_verdict(options_, console_, name, expectation_->is_met_by(digest) ? Verdict::kOk : Verdict::kMismatch);
    } else {
      print_digest(options_, console_, *function_, name, digest);
    }
  }

  void fail(const std::string& name, const std::string& why) {
    ++failures_;
    print_failure(options_, console_, name, why);
  }

  const Options& options_;
  Console& console_;
  const std::optional<Expectation> expectation_;
  const std::shared_ptr<const HashFunction> function_;
  Session& session_;
  Destination destination_;
  const std::unique_ptr<FileQueue> queue_;
  uint64_t argument_ = 0, failures_ = 0;
  std::atomic<uint64_t> image_size_ = 0;
};

}  // namespace

void print_digests(const Options& options, Console& console) { DigestCommand(options, console).run(); }

}  // namespace hopsum::cli
