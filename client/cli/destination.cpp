#include "cli/destination.h"

#include <algorithm>
#include <filesystem>

#include "cli/report.h"
#include "dataset/manifest.h"
#include "dataset/map_write.h"

namespace hopsum::cli {
namespace {

// Less than this is done again within a few seconds, even from a spinning disk.
constexpr uint64_t kMinMappedSize = uint64_t{256} << 20;

// Whether hopsum could have written it. A dated note also starts with hex digits, but with few.
bool is_manifest(const Options& options, const std::string& path) {
  Bytes start(size_t{4} << 20);
  start.resize(File::open(path)->read_next(start));
  const std::string_view line = chars_of(start).substr(0, chars_of(start).find_first_of(std::string_view("\n\0", 2)));
  if (start.empty() || (line.starts_with("{\"name\":") && line.find("\"backends\":") != std::string_view::npos))
    return true;
  try {
    const std::optional<ManifestLine> parsed =
        parse_manifest_line(options.no_names ? std::string(line) + "  -" : std::string(line), false);
    return parsed && parsed->digest.size() >= std::min<uint64_t>(16, options.length.value_or(16));
  } catch (const Error&) {
    return false;
  }
}

bool lies_in_an_input(const Options& options, const std::string& path) {
  const std::string real = std::filesystem::canonical(path);
  return std::ranges::any_of(options.inputs, [&](const std::string& input) {
    std::error_code unseen;
    return std::filesystem::is_directory(input, unseen) &&
           real.starts_with((std::filesystem::canonical(input) / "").native());
  });
}

Bytes job_identity(const Options& options, const HashFunction& function) {
  Packer job;
  job.raw(function.fingerprint());
  for (const std::string& input : options.inputs) job.sized(bytes_of(input));
  return hash(job.bytes);
}

}  // namespace

std::vector<std::string> named_inputs(const Options& options) {
  std::vector<std::string> inputs = options.inputs;
  for (const auto& input : {options.key_file, options.custom_file, options.files_from, options.changed}) {
    if (input) inputs.push_back(*input);
  }
  inputs.insert(inputs.end(),
                {options.token_file, options.client.tls_ca, options.client.tls_cert, options.client.tls_key});
  return inputs;
}

bool may_replace(const Options& options, const std::string& output) {
  if (options.update) return true;
  if (options.resume && !options.force && std::filesystem::is_regular_file(output)) {
    throw Error(ErrorKind::kIo,
                output + ": it exists, and --resume only goes on with unfinished work; use --force to replace it");
  }
  return options.force;
}

Destination::Destination(const Options& options, Console& console, Session& session,
                         std::shared_ptr<const HashFunction> function)
    : options_(options), console_(console), session_(session), function_(std::move(function)) {
  if (!options.output || *options.output == "-") {
    if (options.resume) throw UsageError("--resume needs -o with a file");
    if (options.recursive || options.tree) own_.emplace("/proc/self/fd/1");
    return;
  }
  file_.emplace(*options.output, may_replace(options, *options.output));
  if (options.recursive && !options.tree && function_->parameters().length <= Journal::kMaxDigestSize) {
    journal_file_.emplace(file_->path(), kJournalWork);
    large_file_map_.emplace(file_->path(), kLeavesWork);
  }
  for (const std::string& input : named_inputs(options)) check_is_not(input);
  // An update reads all of it first.
  if (file_->replaces() && !options.update && !is_manifest(options, file_->path()) &&
      lies_in_an_input(options, file_->path()))
    throw Error(ErrorKind::kIo, file_->path() + ": it is also an input, so it is never written over");
  own_.emplace(file_->path());
  if (journal_file_) {
    journal_.emplace(*journal_file_, job_identity(options, *function_), options.resume);
    if (!journal_->why_starting_over().empty()) note_resumed(console, file_->path(), 0, journal_->why_starting_over());
  }
  console.redirect(file_->work().descriptor(), file_->path());
}

Destination::~Destination() {
  if (file_) console_.abandon_redirect();
}

void Destination::check_is_not(const std::string& input) {
  if (file_) file_->check_is_not(input);
  if (journal_file_) journal_file_->check_is_not(input);
  if (large_file_map_) large_file_map_->check_is_not(input);
}

std::optional<HashOutput> Destination::recall(const Journal::Place& place, const FileVersion& now) {
  if (!resumes()) return std::nullopt;
  Journal::Found found = journal_->find(place, now);
  if (found.was_recorded && !found.digest)
    note_resumed(console_, place.path, 0, "it may have changed since the earlier run");
  if (!found.digest) return std::nullopt;
  ++recalled_;
  return HashOutput::of(std::move(*found.digest), now.size, {{"supplied", now.size}});
}

void Destination::remember(const Journal::Place& place, FileOutcome& outcome) {
  // A pipe, a device or a file whose stated size is wrong has no version to know it by.
  if (!journal_ || place.path == "-" || outcome.output.size != outcome.version.size || outcome.version.size == 0)
    return;
  Bytes output = outcome.output.first(function_->parameters().length);
  journal_->record(place, outcome.version, output);
  outcome.output = HashOutput::of(std::move(output), outcome.output.size, std::move(outcome.output.usage));
}

uint64_t Destination::resumable_size() const {
  return journal_ && function_->parameters().algorithm.is_tree() ? kMinMappedSize : UINT64_MAX;
}

FileOutcome Destination::hash_resumably(const FileRequest& request) {
  const auto on_resume = [&](uint64_t offset, const std::string& why_over) {
    session_.runtime().progress += offset;
    if (why_over.empty()) note_resumed(console_, "the file that was under way", offset, "");
  };
  const std::unique_ptr<Image> image = session_.storage().open_image(request.path, request.naming, options_.caching());
  large_file_map_->keep();
  const HashOutput inner =
      hash_with_map(*image, *request.function->unkeyed(), *large_file_map_, {options_.resume, on_resume});
  return {{}, request.function->apply_key(inner), image->layers[0].version};
}

void Destination::flush() { journal_ ? journal_->flush() : console_.flush(); }

void Destination::commit() {
  if (!file_) return;
  flush();
  console_.flush();
  if (large_file_map_) large_file_map_->keep(false);
  if (recalled_ > 0) console_.note("resumed: " + std::to_string(recalled_) + " files were already done");
  if (console_.has_failed()) {
    console_.note(file_->path() + ": not written, since it would be incomplete" +
                  (journal_ && journal_file_->is_kept() ? "; mend or --exclude what failed, and add --resume" : ""));
    return;
  }
  file_->commit();
  if (journal_file_) journal_file_->keep(false);
}

}  // namespace hopsum::cli
