#include <algorithm>

#include "common/progress.h"
#include "dedup/chunker.h"
#include "dedup/report.h"
#include "gpu/grouping.h"
#include "hopsum/cuda.h"
#include "support/output_file.h"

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

dedup::Context make_context(const DedupOptions& options, Console& console, const Parameters& parameters) {
  Session& session = Session::open(options, console);
  const auto group = [&](ByteView digests, size_t digest_size) {
    try {
      if (session.remote() != nullptr) return session.remote()->find_duplicates(digests, digest_size);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kLimit) throw;
      console.note(std::string("grouping here, since the daemon is ") + error.what());
    }
    return group_digests(session, digests, digest_size, {cuda::gpu_grouping()});
  };
  static dedup::LocalCutter here(session);
  if (session.remote() != nullptr) session.remote()->check(parameters);
  return {session,
          session.storage(),
          options.on_server ? *session.server_cutter() : here,
          parameters,
          group,
          [&](const std::string& path, const std::string& why) { console.fail(path + ": " + why); }};
}

dedup::Scan scan(const DedupOptions& options, Console& console, const dedup::Context& context) {
  dedup::Scan scanned =
      options.lines || options.records
          ? dedup::scan(options.paths, options.walk_options(Links::kRefuseOutside), context)
          : dedup::scan(dedup::outermost_first(options.paths, context.storage), {options.filter}, context);
  // Files have their digests compared first, which tells more.
  if (options.lines || options.records || options.command == DedupOptions::Command::kEstimate)
    dedup::drop_second_views(scanned, context.storage);
  note_skipped(console, scanned);
  return scanned;
}

Progress::Total total_of(uint64_t bytes) {
  return [bytes](const std::atomic<bool>& /*stop*/) { return bytes; };
}

void find_files(const DedupOptions& options, Console& console) {
  Indexes indexes;
  for (const std::string& path : options.indexes) indexes.push_back(std::make_unique<dedup::Index>(path));
  const dedup::Context context =
      make_context(options, console, choose_function(options, options.parameters(), indexes));
  if (options.paths.empty()) {
    print_sets(options, console, dedup::find_indexed_duplicates(indexes, options.filter, context, options.empty));
    return;
  }
  const dedup::Scan scanned = scan(options, console, context);
  std::optional<Progress> progress;
  std::vector<dedup::DuplicateSet> sets = dedup::find_duplicate_files(
      scanned, context,
      {options.empty || options.folders, indexes.empty() ? nullptr : dedup::recall_from(indexes),
       [&](uint64_t bytes) { progress.emplace(console, context.engine.runtime().progress, total_of(bytes)); },
       [&](const std::string& path, const std::string& other) {
         console.note(path + ": left out, since it may be " + other + " seen through another mount");
       }});
  progress.reset();
  if (options.folders) sets = dedup::find_duplicate_folders(scanned, sets, context.parameters);
  print_sets(options, console, sets);
}

void find_lines(const DedupOptions& options, Console& console) {
  if (options.output && FileId::of(*options.output))
    throw Error(ErrorKind::kIo, *options.output + ": it exists, and the copy goes to a new file");
  const dedup::Context context = make_context(options, console, options.parameters());
  const dedup::Scan scanned = scan(options, console, context);
  std::optional<OutputFile> copy;
  if (options.output) {
    if (scanned.files.empty()) throw Error(ErrorKind::kIo, *options.output + ": not written, since no file was found");
    mode_t mode = 0666;
    for (const dedup::ScannedFile& file : scanned.files) {
      if (mode != 0600) mode &= mode_no_more_open_than(file.path == "-" ? "./-" : file.path, *options.output);
    }
    copy.emplace(*options.output, false, mode);
  }
  std::optional<Progress> progress(std::in_place, console, context.engine.runtime().progress,
                                   total_of(scanned.total_size()));
  const dedup::RepeatedLines repeated(scanned, context, {options.records, options.field.value_or("")});
  progress.reset();
  if (copy && console.has_failed()) {
    console.note(copy->path() + ": not written, since it would be incomplete");
  } else if (copy) {
    with_error_prefix(copy->path(), [&] { repeated.write_without_repeats(copy->work().descriptor()); });
    copy->commit();
  }
  print_lines(options, console, scanned, repeated);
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
    throw UsageError(error.what());
  }
  const dedup::Context context = make_context(options, console, options.parameters());
  const dedup::Scan scanned = scan(options, console, context);
  const Progress progress(console, context.engine.runtime().progress, total_of(scanned.total_size()));
  print_savings(options, console, dedup::estimate(scanned, context, asked));
}

void index(const DedupOptions& options, Console& console) {
  const Parameters asked = options.parameters();
  Indexes one;
  one.push_back(std::make_unique<dedup::Index>(options.indexes[0], asked));
  const dedup::Context context = make_context(options, console, choose_function(options, asked, one));
  const Progress progress(console, context.engine.runtime().progress, [&](const std::atomic<bool>& stop) {
    return context.storage.measure(options.paths, {options.filter}, stop);
  });
  print_counts(options, console,
               dedup::update_index(*one[0], options.paths, options.filter, context, options.drop_absent));
}

void run(const DedupOptions& options, Console& console) {
  if (options.algorithm && *find_algorithm(*options.algorithm) == kKoala) {
    throw UsageError("Koala is no collision-resistant hash, so it cannot stand for a file's identity");
  }
  if (options.links == Links::kAll && !options.lines && !options.records)
    throw UsageError("-L is for --lines and --records: a link is never a copy of a file");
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
