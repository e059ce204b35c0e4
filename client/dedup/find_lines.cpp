// hopsum-dedup find --lines and --records.
#include "dedup/corpus/line_copy.h"
#include "dedup/corpus/memory_limit.h"
#include "dedup/job.h"
#include "dedup/report.h"

namespace hopsum::cli {
namespace {

using Place = dedup::RepeatedLines::Place;

dedup::LineOptions line_options(const DedupOptions& options, const Parameters& parameters) {
  // Not /tmp, which is often in memory itself.
  const char* variable = std::getenv("TMPDIR");
  dedup::LineOptions asked{
      .cut = {.cuts = {options.records ? dedup::Cut::kRecords : dedup::Cut::kLines},
              .parameters = parameters,
              .fields = options.fields,
              .lists_bad_rows = options.bad_rows != "fail",
              .memory = options.memory.value_or(dedup::memory_limit() / 2)},
      .temporary_folder = options.temp_dir.value_or(variable != nullptr && *variable != 0 ? variable : "/var/tmp"),
      .drops_bad_rows = options.bad_rows == "drop",
      .allows_absent_fields = options.allow_absent_fields,
      .lists_drops = options.output || options.output_dir || options.removed,
      .listed_places = shown_places(options),
      .lists_digests = options.json};
  asked.digest_sets = digest_sets(options, asked.digest_kind());
  return asked;
}

// A copy reads it twice, so for one it is kept in a temporary file, as it came.
void add_standard_input(const DedupOptions& options, const std::string& temporary_folder, dedup::Comparison& data) {
  const size_t argument = std::ranges::find(options.paths, "-") - options.paths.begin();
  if (argument == options.paths.size()) return;
  dedup::ScannedFile input{
      "-", {}, dedup::kNoFolder, NameOrigin::kGiven, argument, [] { return File::standard_input(); }};
  if (options.output) {
    const auto spool = std::make_shared<dedup::Spool>(temporary_folder, 0);
    const std::shared_ptr<File> stream = File::standard_input();
    Bytes part(kSliceSize);
    for (size_t count = part.size(); count == part.size();) {
      count = with_error_prefix("-", [&] { return stream->read_next(part); });
      spool->append(ByteView(part).first(count));
    }
    input.version = Version({.size = spool->size()});
    input.open_stream = [spool] { return spool->open(); };
  }
  std::vector<dedup::ScannedFile>& files = data.scanned.files;
  const auto is_later = [&](const dedup::ScannedFile& file) { return file.argument >= argument; };
  files.insert(std::find_if(files.begin() + data.first_input, files.end(), is_later), std::move(input));
}

// A file in a folder keeps its path within that, and one that was named keeps the last part of that name.
std::unique_ptr<dedup::OutputFolder> new_folder(const DedupOptions& options,
                                                std::span<const dedup::ScannedFile> inputs) {
  if (!options.output_dir) return nullptr;
  if (inputs.empty()) throw Error(ErrorKind::kIo, *options.output_dir + ": not written, since no file was found");
  std::vector<dedup::OutputFolder::Entry> entries;
  for (const dedup::ScannedFile& file : inputs) {
    const std::string& given = options.paths[file.argument];
    entries.push_back({file.path, file.folder == dedup::kNoFolder ? given.substr(given.rfind('/') + 1)
                                                                  : file.path.substr(with_slash(given).size())});
  }
  return std::make_unique<dedup::OutputFolder>(*options.output_dir, std::move(entries));
}

// The list that --removed asks for.
class RemovedList {
 public:
  explicit RemovedList(OutputFile& file)
      : file_(file),
        encoder_(dedup::Encoder::make(dedup::compression_for_name(file.path()), file.work().descriptor())) {}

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
  std::unique_ptr<dedup::Encoder> encoder_;
  PlaceSpeller speller_{false};
  std::string unwritten_;
};

// All are opened before any data is read, and none gets its name until all are whole.
class Outputs {
 public:
  Outputs(const DedupOptions& options, const dedup::Comparison& data, const dedup::DigestKind& kind)
      : data_(data),
        folder_(new_folder(options, data.inputs())),
        copy_(new_output(options.output, data.inputs())),
        removed_(new_output(options.removed, data.inputs())),
        digests_(new_output(options.save_digests, data.inputs())) {
    if (digests_) writer_.emplace(digests_->path(), digests_->work().descriptor(), kind);
  }

  dedup::DigestSetWriter* saved() { return writer_ ? &*writer_ : nullptr; }

  void write(dedup::RepeatedLines& repeated, const dedup::LineOptions& asked, Engine& engine) {
    dedup::LineCopy copy(data_.inputs(), asked, engine);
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
    // The data goes first: digests without it would drop from the next corpus what was never kept.
    if (folder_) folder_->commit();
    for (OutputFile* file : {copy_.get(), removed_.get(), digests_.get()}) {
      if (file != nullptr) file->commit();
    }
  }

 private:
  const dedup::Comparison& data_;
  std::unique_ptr<dedup::OutputFolder> folder_;  // first, since the others may lie in it
  std::unique_ptr<OutputFile> copy_, removed_, digests_;
  std::optional<dedup::DigestSetWriter> writer_;
};

}  // namespace

void find_lines(const DedupOptions& options, Console& console) {
  require_new_outputs(options);
  const dedup::Context context = make_context(options, console, options.function().parameters());
  dedup::LineOptions asked = line_options(options, context.parameters);
  asked.on_warning = [&](const std::string& message) { console.note(message); };
  if (options.output_dir) dedup::OutputFolder::undo_unfinished(*options.output_dir);
  dedup::Comparison data = scan(options, console, context);
  add_standard_input(options, asked.temporary_folder, data);
  Outputs outputs(options, data, asked.digest_kind());
  asked.saved = outputs.saved();

  uint64_t bytes = data.scanned.total_size();
  if (options.output || options.output_dir) {
    for (const dedup::ScannedFile& input : data.inputs()) bytes += input.version.size();
  }
  std::optional<ProgressScope> progress(std::in_place, static_cast<Session&>(context.engine), total_of(bytes));
  dedup::RepeatedLines repeated(data, context, asked);
  if (!console.has_failed()) outputs.write(repeated, asked, context.engine);
  progress.reset();
  for (const auto& path : {options.output, options.output_dir, options.removed, options.save_digests}) {
    if (path && console.has_failed()) console.note(*path + ": not written, since it would be incomplete");
  }
  print_lines(options, console, repeated);
}

}  // namespace hopsum::cli
