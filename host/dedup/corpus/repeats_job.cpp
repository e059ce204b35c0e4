// Finds the repeated lines or records of a corpus, and writes the corpus without them.
#include <algorithm>
#include <set>

#include "dedup/corpus/corpus_scan.h"
#include "dedup/corpus/line_copy.h"
#include "dedup/corpus/memory_limit.h"
#include "dedup/corpus/place_speller.h"
#include "dedup/corpus/text_format.h"
#include "dedup/corpus/unfinished_output.h"
#include "dedup/outputs.h"
#include "storage/progress_scope.h"
#include "support/text.h"

namespace hopsum::dedup {
namespace {

using Place = RepeatedLines::Place;

void check_request(const RepeatsRequest& request, Session& session) {
  const auto refuse_if = [](bool is_wrong, const std::string& why) {
    if (is_wrong) throw RequestError(why);
  };
  refuse_if(request.paths.empty(), "no file or folder was given");
  refuse_if(!request.records && (!request.fields.empty() || request.bad_rows != BadRows::kFail),
            "only records have fields and bad rows");
  refuse_if(request.fields.size() > kMaxFields, "there are at most 64 fields");
  for (const std::string& field : request.fields)
    refuse_if(field.empty() || !is_utf8(field), "a field needs a name, in UTF-8");
  refuse_if(request.memory && *request.memory < uint64_t{64} << 20, "the memory must be at least 64 MiB");

  refuse_if(request.output && request.output_folder, "the kept lines go to one file or to a folder, but not to both");
  refuse_if((request.output || request.output_folder) && session.server_storage() != nullptr,
            "the daemon never sends a file's bytes, so run this where the data is");
  for (const std::string& path : {request.output.value_or(""), request.removed.value_or("")}) {
    refuse_if(packed_format_named_by(path) != nullptr || path.ends_with(".parquet"),
              path + ": an output is plain text, .gz or .zst, and its name says otherwise");
  }
  for (const auto& [a, b] : {std::tie(request.output, request.removed), std::tie(request.output, request.saved_digests),
                             std::tie(request.removed, request.saved_digests)})
    refuse_if(a && a == b, a.value_or("") + ": each output needs a name of its own");

  refuse_if(std::ranges::count(request.against, "-") > 0,
            "the other data cannot be standard input or a pipe; save it to a file");
  const auto dashes = std::ranges::count(request.paths, "-");
  refuse_if(dashes > 1, "standard input can be read only once");
  refuse_if(dashes > 0 && request.output_folder, "standard input has no name in a folder, so write to one file");
  refuse_if(dashes > 0 && session.server_storage() != nullptr, "the daemon cannot read standard input");
}

LineOptions line_options(const RepeatsRequest& request, const Parameters& parameters) {
  // Sorted, so that their order changes no digest.
  const std::set<std::string> fields(request.fields.begin(), request.fields.end());
  // Not /tmp, which is often in memory itself.
  const char* variable = std::getenv("TMPDIR");
  return {request,
          {.cuts = {request.records ? Cut::kRecords : Cut::kLines},
           .parameters = parameters,
           .fields = {fields.begin(), fields.end()},
           .lists_bad_rows = request.bad_rows != BadRows::kFail,
           .memory = request.memory.value_or(memory_limit() / 2)},
          request.temporary_folder.value_or(variable != nullptr && *variable != 0 ? variable : "/var/tmp")};
}

// Writing a copy reads the inputs twice, so standard input is then kept in a temporary file.
void add_standard_input(const LineOptions& options, Storage& storage, Comparison& data) {
  const std::vector<std::string>& paths = options.request.paths;
  const size_t argument = std::ranges::find(paths, "-") - paths.begin();
  if (argument == paths.size()) return;
  ScannedFile input{"-", {}, kNoFolder, NameOrigin::kGiven, argument, [&] { return storage.open("-").source; }};
  if (options.request.output) {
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

// A line of JSON for each dropped line.
class RemovedList {
 public:
  explicit RemovedList(OutputFile& file)
      : file_(file), encoder_(Encoder::make(compression_for_name(file.path()), file.work().descriptor())) {}

  void add(const Place& dropped, const std::optional<Place>& kept) {
    speller_.append(dropped, unwritten_ += '{');
    if (kept) speller_.append(*kept, unwritten_ += R"(,"kept":{)");
    unwritten_ += kept ? "}}\n" : ",\"kept\":null}\n";
    if (unwritten_.size() >= kSliceSize) flush();
  }

  void finish() {
    flush();
    with_error_prefix(file_.path(), [&] { encoder_->finish(); });
  }

 private:
  void flush() {
    with_error_prefix(file_.path(), [&] { encoder_->write(bytes_of(unwritten_)); });
    unwritten_.clear();
  }

  OutputFile& file_;
  std::unique_ptr<Encoder> encoder_;
  PlaceSpeller speller_{false};
  std::string unwritten_;
};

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

  void write(RepeatedLines& repeated, const LineOptions& options, Storage& storage) {
    LineCopy copy(data_.inputs(), options, storage);
    std::optional<RemovedList> list;
    if (removed_) list.emplace(*removed_);
    repeated.take_drops([&](const Place& dropped, const std::optional<Place>& kept) {
      if (copy_ || folder_) copy.drop(dropped.file - data_.first_input, dropped.line);
      if (list) list->add(dropped, kept);
    });
    if (list) list->finish();
    if (writer_) writer_->finish();
    if (copy_) copy.write(*copy_);
    if (folder_) copy.write(*folder_);
    commit_together(folder_.get(), {copy_.get(), removed_.get(), digests_.get()});
  }

 private:
  const Comparison& data_;
  std::unique_ptr<OutputFolder> folder_;  // first, since the others may lie in it
  std::unique_ptr<OutputFile> copy_, removed_, digests_;
  std::optional<DigestSetWriter> writer_;
};

RepeatTotals run_repeats_job(const RepeatsRequest& request, Context& context, DedupListener& listener) {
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
  Outputs outputs(request, data, options.digest_kind());
  options.saved = outputs.saved();

  const uint64_t bytes_to_copy = request.output || request.output_folder ? total_size(data.inputs()) : 0;
  std::optional<ProgressScope> progress(std::in_place, context.session, total_size(data.scanned.files) + bytes_to_copy);
  RepeatedLines repeated(data, context, options);
  if (context.is_ok()) outputs.write(repeated, options, context.storage);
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
}  // namespace hopsum::dedup

hopsum::RepeatTotals hopsum::find_repeats(Session& session, const RepeatsRequest& request, DedupListener& listener) {
  dedup::check_request(request, session);
  dedup::Context context(session, listener, dedup::identifying_function(request.function), request.gpu);
  return dedup::run_repeats_job(request, context, listener);
}
