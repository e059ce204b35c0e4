#include <filesystem>

#include "cli/commands.h"
#include "cli/destination.h"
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
        destination_(options, console, function_),
        queue_(session_, {options.caching(), [this] { destination_.flush(); }, destination_.resumable_size(),
                          [this](const std::shared_ptr<File>& file, const HashFunction& function) {
                            return destination_.hash_resumably(file, function, session_);
                          }}) {}

  void run() {
    {
      const Progress progress(console_, session_.runtime().progress, [&](const std::atomic<bool>& stop) {
        return options_.files_from ? 0 : session_.storage().measure(options_.inputs, walk_options(), stop);
      });
      for (const std::string& input : options_.inputs) add_argument(input);
      if (options_.files_from) add_listed(*options_.files_from);
      queue_.finish();
    }
    destination_.commit();
  }

 private:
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
    if (options_.on_server) {
      hash_on_server(path);
    } else if (options_.tree) {
      hash_tree(path);
    } else {
      const std::optional<PathStatus> status =
          options_.recursive && path != "-" ? session_.storage().find(path) : std::nullopt;
      status&& S_ISDIR(status->mode) ? add_folder(path)
                                     : add_file(path, Naming::kGiven, status ? status->version : FileVersion());
    }
  }

  WalkOptions walk_options() const {
    WalkOptions chosen = options_.walk_options(options_.tree ? Links::kRefuseOutside : Links::kFilesOutside);
    chosen.with_versions = destination_.resumes();
    return chosen;
  }

  // Gives `take` each file to hash, and for a tree each link. What is passed over is reported in its turn.
  void walk_folder(const std::string& folder, const Visit& take) {
    bool has_found = false, has_filtered = false, has_skipped = false;
    session_.storage().walk(folder, walk_options(), [&](const WalkEntry& entry) {
      if (entry.kind == Kind::kFile ? !destination_.is_own(entry.path, entry.is_linked)
                                    : entry.kind == Kind::kLink && options_.tree) {
        has_found = true;
        take(entry);
      } else if (entry.kind == Kind::kUnreadable) {
        has_found = true;
        queue_.then([this, path = entry.path, why = entry.why] { fail(path, why); });
      } else if (entry.kind == Kind::kSpecial || entry.kind == Kind::kLink) {
        has_skipped = true;
        queue_.then([this, path = entry.path, why = entry.why] { note_skipped(console_, path, why); });
      }
      has_filtered = has_filtered || (entry.kind == Kind::kFiltered && !options_.filter.is_empty());
    });
    if (has_found) return;
    const char* why = has_filtered  ? "--include and --exclude leave no file in it"
                      : has_skipped ? "it has no regular file"
                                    : "it has no files; is its drive mounted?";
    queue_.then([this, folder, why] { fail(folder, std::string("nothing was hashed: ") + why); });
  }

  void add_folder(const std::string& folder) {
    walk_folder(folder, [&](const WalkEntry& entry) { add_file(entry.path, entry.naming(), entry.version); });
  }

  void add_file(const std::string& path, Naming naming, const FileVersion& version) {
    if (std::optional<HashOutput> digest = destination_.recall({argument_, path}, version)) {
      session_.runtime().progress += digest->size;
      queue_.then([this, path, digest = std::move(*digest)] { report(path, digest); });
      return;
    }
    queue_.add({path, naming, function_, [this, argument = argument_](const std::string& name, FileOutcome& outcome) {
                  if (outcome.error) {
                    fail(name, outcome.error->what());
                  } else {
                    destination_.remember({argument, name}, outcome);
                    report(name, outcome.output);
                  }
                }});
  }

  void hash_tree(const std::string& folder) {
    const auto tree = std::make_shared<TreeDigest>(function_);
    const uint64_t failures_before = failures_;
    bool has_entries = false;
    walk_folder(folder, [&](const WalkEntry& entry) {
      const std::string relative(entry.relative);
      has_entries = true;
      if (entry.kind == Kind::kLink)
        return queue_.then([tree, relative, target = entry.target] { tree->add_link(relative, target); });
      queue_.add({entry.path, entry.naming(), tree->file_function(),
                  [this, tree, relative](const std::string& path, FileOutcome& outcome) {
                    outcome.error ? fail(path, outcome.error->what()) : tree->add_file(relative, outcome.output);
                  }});
    });
    queue_.finish();
    if (!has_entries) return;
    failures_ == failures_before ? report(folder, tree->finish())
                                 : fail(folder, "no digest, since not all of it could be read");
  }

  void hash_on_server(const std::string& name) {
    if (name == "-") throw UsageError("the daemon cannot read this process's standard input");
    console_.flush();
    try {
      report(name, function_->apply_key(session_.remote()->hash_server_file(
                       session_, std::filesystem::current_path() / name, *function_->unkeyed())));
    } catch (const Error& error) {
      fail(name, error.what());
    }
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
  FileQueue queue_;
  uint64_t argument_ = 0, failures_ = 0;
};

}  // namespace

void print_digests(const Options& options, Console& console) { DigestCommand(options, console).run(); }

}  // namespace hopsum::cli
