// Finds the repeated lines or records of a corpus, and writes the corpus without them.
#include <algorithm>

#include "dedup/corpus/corpus_scan.h"
#include "dedup/corpus/line_copy.h"
#include "dedup/corpus/removed_list.h"
#include "dedup/corpus/shard_workers.h"
#include "dedup/corpus/unfinished_output.h"
#include "dedup/outputs.h"
#include "storage/progress_scope.h"
#include "storage/url_rules.h"

namespace hopsum::dedup {
namespace {

using Place = RepeatedLines::Place;

// Writing a copy, or verifying near-duplicates, reads the inputs again, so standard input is then kept in a temporary
// file.
void add_standard_input(const LineOptions& options, Storage& storage, Comparison& data) {
  const std::vector<std::string>& paths = options.request.paths;
  const size_t argument = std::ranges::find(paths, "-") - paths.begin();
  if (argument == paths.size()) return;
  ScannedFile input{"-", {}, kNoFolder, NameOrigin::kGiven, argument, [&] { return storage.open("-").source; }};
  if (options.request.output || options.request.near) {
    const auto spool = std::make_shared<Spool>(options.temporary_folder, 0);
    const std::shared_ptr<Source> stream = input.open_stream();
    Bytes part(kSliceSize);
    for (size_t count = part.size(); count == part.size();) {
      storage.engine().check_not_cancelled();
      count = with_error_prefix("-", [&] { return stream->read_next(part, nullptr); });
      spool->append(ByteView(part).first(count));
    }
    input.version = Version({.size = spool->size()});
    input.open_stream = [spool] { return spool->open(); };
  }
  std::vector<ScannedFile>& files = data.scanned.files;
  const auto is_later = [&](const ScannedFile& file) { return file.argument >= argument; };
  files.insert(std::find_if(files.begin() + data.first_input, files.end(), is_later), std::move(input));
}

std::unique_ptr<OutputFolder> new_folder(const RepeatsRequest& request, std::span<const ScannedFile> inputs) {
  if (!request.output_folder) return nullptr;
  if (inputs.empty()) throw Error(ErrorKind::kIo, *request.output_folder + ": not written, since no file was found");
  std::vector<OutputFolder::Entry> entries;
  entries.reserve(inputs.size());
  for (const ScannedFile& file : inputs) entries.push_back({file.path, name_of_copy(file, request.paths)});
  return std::make_unique<OutputFolder>(*request.output_folder, std::move(entries));
}

// All are opened before any data is read, and none gets its name until all are whole.
class Outputs {
 public:
  Outputs(const RepeatsRequest& request, const Comparison& data, const DigestKind& kind)
      : data_(data),
        folder_(new_folder(request, data.inputs())),
        copy_(new_output(request.output, data.inputs())),
        removed_(new_output(request.removed, data.inputs())),
        digests_(new_output(request.saved_digests, data.inputs())) {
    if (digests_) writer_.emplace(digests_->path(), digests_->work().descriptor(), kind);
  }

  DigestSetWriter* saved() { return writer_ ? &*writer_ : nullptr; }
  OutputFolder& folder() { return *folder_; }

  void write(RepeatedLines& repeated, const LineOptions& options, Storage& storage, ShardWorkers* workers) {
    LineCopy copy(data_.inputs(), options, storage);
    std::optional<RemovedList> list;
    if (removed_) list.emplace(*removed_);
    repeated.take_drops([&](const Place& dropped, const std::optional<Place>& kept) {
      const size_t input = dropped.file - data_.first_input;
      if (copy_ || folder_) workers != nullptr ? workers->drop(input, dropped.line) : copy.drop(input, dropped.line);
      if (list) list->add(dropped, kept ? &*kept : nullptr);
    });
    if (list) list->finish();
    if (writer_) writer_->finish();
    if (copy_) copy.write(*copy_);
    if (folder_) workers != nullptr ? workers->write(*folder_) : copy.write(*folder_);
    commit_together(folder_.get(), {copy_.get(), removed_.get(), digests_.get()});
  }

 private:
  const Comparison& data_;
  std::unique_ptr<OutputFolder> folder_;  // first, since the others may lie in it
  std::unique_ptr<OutputFile> copy_, removed_, digests_;
  std::optional<DigestSetWriter> writer_;
};

RepeatTotals run_repeats_job(const RepeatsRequest& request, Context& context, DedupListener& listener,
                             ShardWorkers* workers) {
  std::vector<std::string> files;
  for (const auto& path : {request.output, request.removed, request.saved_digests}) {
    if (path) files.push_back(*path);
  }
  undo_unfinished(request.output_folder, files);
  for (const std::string& path : files) require_new_name(path);
  LineOptions options = line_options(request, context.parameters);
  std::vector<std::string> paths = request.paths, other_paths = request.against;
  std::erase(paths, "-");
  options.digest_sets = take_digest_sets(other_paths, options.digest_kind());
  Comparison data = scan_corpus(paths, other_paths, request.selection, context, request.against_filter);
  add_standard_input(options, context.storage, data);
  if (workers != nullptr) workers->on_listed(data, !options.digest_sets.empty());
  Outputs outputs(request, data, options.digest_kind());
  options.saved = outputs.saved();
  if (workers != nullptr && !workers->take_on(outputs.folder())) workers = nullptr;
  options.cutter = workers;

  const uint64_t bytes_to_copy = request.output || request.output_folder ? total_size(data.inputs()) : 0;
  const uint64_t other_bytes = total_size(std::span(data.scanned.files).first(data.first_input));
  const uint64_t bytes = total_size(data.inputs()) + other_bytes * std::max<size_t>(options.against_fields().size(), 1);
  std::optional<ProgressScope> progress(std::in_place, context.session, bytes * (request.near ? 2 : 1) + bytes_to_copy);
  RepeatedLines repeated(data, context, options);
  if (context.is_ok()) outputs.write(repeated, options, context.storage, workers);
  progress.reset();
  for (const auto& path : {request.output, request.output_folder, request.removed, request.saved_digests}) {
    if (!context.is_ok()) note_not_written(path, listener);
  }
  repeated.take_groups(listener);
  RepeatTotals totals = repeated.totals();
  totals.ok = context.is_ok();
  totals.skipped = data.scanned.skipped;
  return totals;
}

}  // namespace

RepeatTotals find_repeats_with(ShardWorkers* workers, Session& session, const RepeatsRequest& asked,
                               DedupListener& listener) {
  RepeatsRequest request = asked;
  session.storage().urls().take_all(request.paths);
  session.storage().urls().take_all(request.against);
  check_request(request, session);
  Context context(session, listener, identifying_function(request.function), request.gpu);
  return run_repeats_job(request, context, listener, workers);
}

}  // namespace hopsum::dedup

hopsum::RepeatTotals hopsum::find_repeats(Session& session, const RepeatsRequest& request, DedupListener& listener) {
  return dedup::find_repeats_with(nullptr, session, request, listener);
}
