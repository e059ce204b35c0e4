#include <algorithm>

#include "dedup/chunks/chunker.h"
#include "dedup/files/against.h"
#include "dedup/job.h"
#include "dedup/report.h"
#include "hopsum/cuda.h"

namespace hopsum::cli {
namespace {

using Indexes = std::vector<std::unique_ptr<dedup::Index>>;

// Where the command line is silent, the function is the indexes'.
Parameters choose_function(const DedupOptions& options, Parameters parameters, const Indexes& indexes) {
  const auto filled = std::ranges::find_if(indexes, [](const auto& index) { return index->parameters().has_value(); });
  if (filled != indexes.end() && !options.algorithm && !options.custom && !options.custom_file)
    parameters = *(*filled)->parameters();
  for (const std::unique_ptr<dedup::Index>& index : indexes) index->check_function(parameters);
  return parameters;
}

dedup::FindOptions find_options(Console& console, const dedup::Context& context,
                                std::optional<ProgressScope>& progress) {
  return {
      .on_planned = [&](uint64_t bytes) { progress.emplace(static_cast<Session&>(context.engine), total_of(bytes)); },
      .on_view =
          [&](const std::string& path, const std::string& other) {
            console.note(path + ": left out, since it may be " + other + " seen through another mount");
          },
      .on_same_file =
          [&](const std::string& path, const std::string& other) {
            console.note(path + ": left out, since it is the very same file as " + other);
          }};
}

void find_files(const DedupOptions& options, Console& console) {
  Indexes indexes;
  for (const std::string& path : options.indexes) indexes.push_back(std::make_unique<dedup::Index>(path));
  const dedup::Context context =
      make_context(options, console, choose_function(options, options.function().parameters(), indexes));
  if (options.paths.empty()) {
    print_sets(options, console,
               dedup::find_indexed_duplicates(indexes, options.selection.filter, context, options.empty));
    return;
  }
  require_new_outputs(options);
  const dedup::DigestKind kind{dedup::DigestKind::Unit::kFiles, context.parameters};
  std::optional<ProgressScope> progress;
  dedup::AgainstOptions asked{find_options(console, context, progress), !options.against.empty(),
                              digest_sets(options, kind)};
  if (options.fdupes && !asked.digest_sets.empty())
    throw RequestError(
        "--fdupes: digests do not show that the other data still exists, and this format gets piped into rm");
  asked.find.with_empty_files = options.empty || options.folders;
  if (!indexes.empty()) asked.find.recall = dedup::recall_from(indexes);
  dedup::Comparison data = scan(options, console, context);
  const std::unique_ptr<OutputFile> saved = new_output(options.save_digests, data.inputs());
  std::optional<dedup::DigestSetWriter> writer;
  if (saved) asked.saved = &writer.emplace(saved->path(), saved->work().descriptor(), kind);
  const std::vector<dedup::DuplicateSet> sets =
      options.folders
          ? dedup::find_duplicate_folders(data.scanned, dedup::find_duplicate_files(data.scanned, context, asked.find),
                                          context.parameters)
          : dedup::find_files_against(std::move(data), context, asked);
  progress.reset();
  if (saved && console.has_failed()) {
    console.note(saved->path() + ": not written, since it would be incomplete");
  } else if (saved) {
    writer->finish();
    saved->commit();
  }
  print_sets(options, console, sets);
}

void reclaim(const DedupOptions& options, Console& console) {
  const dedup::Context context = make_context(options, console, options.function().parameters());
  dedup::Scan scanned = scan(options, console, context).scanned;
  dedup::keep_files_that_can_share(scanned, context);
  if (scanned.files.empty() && console.has_failed()) return;
  std::optional<ProgressScope> progress;
  const std::vector<dedup::DuplicateSet> sets =
      dedup::find_duplicate_files(scanned, context, find_options(console, context, progress));
  progress.reset();
  uint64_t files = 0, bytes = 0;
  dedup::reclaim(scanned, sets, context, options.dry_run, [&](const dedup::Reclaimed& each) {
    ++files;
    bytes += each.bytes;
    print_reclaimed(options, console, each);
  });
  print_reclaimed_total(options, console, files, bytes);
}

void estimate(const DedupOptions& options, Console& console) {
  const auto wants = [&](const char* method) {
    return options.methods.empty() || std::ranges::count(options.methods, method) > 0;
  };
  dedup::EstimateOptions asked{wants("files"), wants("blocks"), wants("chunks"), options.block_size,
                               options.chunk_size};
  if (options.list) asked.on_piece = std::bind_front(print_piece, std::ref(console));
  try {
    const dedup::Chunker validated(options.chunk_size);
  } catch (const Error& error) {
    throw RequestError(error.what());
  }
  const dedup::Context context = make_context(options, console, options.function().parameters());
  const dedup::Scan scanned = scan(options, console, context).scanned;
  const ProgressScope progress(static_cast<Session&>(context.engine), total_of(scanned.total_size()));
  print_savings(options, console, dedup::estimate(scanned, context, asked));
}

void index(const DedupOptions& options, Console& console) {
  const Parameters asked = options.function().parameters();
  Indexes one;
  one.push_back(std::make_unique<dedup::Index>(options.indexes[0], asked));
  const dedup::Context context = make_context(options, console, choose_function(options, asked, one));
  const ProgressScope progress(static_cast<Session&>(context.engine), [&](const std::atomic<bool>& stop) {
    return context.storage.measure(options.paths, {options.selection.filter}, stop);
  });
  print_counts(options, console,
               dedup::update_index(*one[0], options.paths, options.selection.filter, context, options.drop_absent));
}

void run(const DedupOptions& options, Console& console) {
  if (options.algorithm && *find_algorithm(*options.algorithm) == kKoala) {
    throw RequestError("Koala is no collision-resistant hash, so it cannot stand for a file's identity");
  }
  if (options.selection.links == Links::kAll && !options.lines && !options.records)
    throw RequestError("-L is for --lines and --records: a link is never a copy of a file");
  switch (options.command) {
    case DedupOptions::Command::kFind:
      (options.lines || options.records ? find_lines : find_files)(options, console);
      break;
    case DedupOptions::Command::kEstimate:
      estimate(options, console);
      break;
    case DedupOptions::Command::kIndex:
      index(options, console);
      break;
    case DedupOptions::Command::kReclaim:
      reclaim(options, console);
      break;
  }
}

}  // namespace
}  // namespace hopsum::cli

int main(int argc, char** argv) {
  using namespace hopsum::cli;
  DedupOptions options;
  if (const std::optional<int> status = read_options(argc, argv, options)) return *status;
  options.engine.find_devices = hopsum::cuda::find_devices;
  Console console("hopsum-dedup");
  run_and_exit(console, [&] { run(options, console); });
}
