#include "dedup/job.h"

#include <algorithm>

#include "dedup/corpus/output_folder.h"
#include "dedup/report.h"
#include "gpu/grouping.h"
#include "storage/daemons.h"

namespace hopsum::cli {
namespace {

// Puts `paths` in the order that the files' `argument` counts by.
dedup::Scan scan_paths(std::vector<std::string>& paths, const DedupOptions& options, const dedup::Context& context) {
  const bool has_lines = options.lines || options.records;
  if (!has_lines) paths = dedup::outermost_first(paths, context.storage);
  dedup::Scan scanned = dedup::scan(
      paths,
      has_lines ? WalkOptions{options.selection.filter, false, options.selection.links.value_or(Links::kRefuseOutside)}
                : WalkOptions{options.selection.filter},
      context);
  for (const dedup::ScannedFolder& folder : scanned.folders) {
    if (has_lines && folder.parent == dedup::kNoFolder &&
        context.storage.find(dedup::OutputFolder::mark_in(folder.path)))
      throw Error(ErrorKind::kIo, folder.path + ": the run that wrote it did not finish; repeat that run");
  }
  // Files have their digests compared first, which tells more.
  if (has_lines || options.command == DedupOptions::Command::kEstimate)
    dedup::drop_second_views(scanned, context.storage);
  return scanned;
}

}  // namespace

dedup::Context make_context(const DedupOptions& options, Console& console, const Parameters& parameters) {
  Session& session = options.open_session(console);
  const auto group = [&](ByteView digests, size_t digest_size) {
    try {
      if (session.daemons() != nullptr) return session.daemons()->find_duplicates(digests, digest_size);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kLimit) throw;
      console.note(std::string("grouping here, since the daemon is ") + error.what());
    }
    return group_digests(session, digests, digest_size, {cuda::gpu_grouping()});
  };
  static dedup::LocalCutter here(session);
  if (session.daemons() != nullptr) session.daemons()->check(parameters);
  return {session,
          session.storage(),
          options.on_server ? session.server_storage()->cutter() : here,
          parameters,
          group,
          [&](const std::string& path, const std::string& why) { console.fail(path + ": " + why); }};
}

uint64_t total_of(uint64_t bytes) { return bytes; }

dedup::Comparison scan(const DedupOptions& options, Console& console, const dedup::Context& context) {
  std::vector<std::string> paths = options.paths, other_paths = options.against;
  if (options.lines || options.records) std::erase(paths, "-");
  std::erase_if(other_paths, dedup::is_digest_set);
  dedup::Scan inputs = scan_paths(paths, options, context), others = scan_paths(other_paths, options, context);
  if (!other_paths.empty() && others.files.empty())
    throw Error(ErrorKind::kNotFound, other_paths[0] + ": no file was found to compare against");
  dedup::Comparison data =
      dedup::Comparison::of(std::move(inputs), paths, std::move(others), other_paths, context.storage);
  note_skipped(console, data.scanned);
  return data;
}

std::vector<std::string> digest_sets(const DedupOptions& options, const dedup::DigestKind& kind) {
  std::vector<std::string> sets;
  std::ranges::copy_if(options.against, std::back_inserter(sets), dedup::is_digest_set);
  for (const std::string& path : sets) dedup::check_digest_set(path, kind);
  return sets;
}

void require_new_outputs(const DedupOptions& options) {
  for (const std::optional<std::string>& path : {options.output, options.removed, options.save_digests}) {
    if (path && FileId::of(*path)) throw Error(ErrorKind::kIo, *path + ": it exists, and an output goes to a new file");
  }
}

std::unique_ptr<OutputFile> new_output(const std::optional<std::string>& path,
                                       std::span<const dedup::ScannedFile> inputs) {
  if (!path) return nullptr;
  if (inputs.empty()) throw Error(ErrorKind::kIo, *path + ": not written, since no file was found");
  mode_t mode = 0666;
  for (const dedup::ScannedFile& file : inputs) {
    if (mode != 0600) mode &= mode_no_more_open_than(file.path == "-" && !file.open_stream ? "./-" : file.path, *path);
  }
  return std::make_unique<OutputFile>(*path, false, mode);
}

}  // namespace hopsum::cli
