// Results go to standard output. So do the totals, unless the results are for a program to read.
#include <fmt/format.h>

#include <algorithm>

#include "common/console_listener.h"
#include "common/json.h"
#include "dedup/corpus/place_speller.h"
#include "dedup/options.h"
#include "gpu/grouping.h"

namespace hopsum::cli {
namespace {

constexpr uint64_t kShownPlaces = 10;
constexpr const char* kNotChecked = " (not checked against the files)";

const char* name_of(SavingMethod method) {
  return std::array{"files", "blocks", "chunks"}[static_cast<size_t>(method)];
}

std::string counted(uint64_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

const GpuGrouping* gpu() {
  static const GpuGrouping kGrouping = cuda::gpu_grouping();
  return &kGrouping;
}

Json json_of(const RepeatTotals& totals, const RepeatsRequest& request) {
  Json object{{"records", totals.lines},
              {"repeats", totals.repeats},
              {"known", totals.known},
              {"bytes", totals.repeat_bytes},
              {"keyless", totals.keyless},
              {"bad_rows", totals.bad_rows},
              {"absent_fields", totals.absent_fields}};
  if (request.near || request.overlap) object["textless"] = totals.textless;
  if (request.near) object.update({{"near", totals.near}, {"crowded", totals.crowded}});
  if (request.overlap) object.update({{"overlapping", totals.overlapping}, {"test_files", Json::array()}});
  for (const TestFileTotals& file : totals.test_files) {
    Json& entry = object["test_files"].emplace_back();
    put_name(entry, "path", file.path);
    entry.update({{"records", file.records}, {"found", file.found}, {"too_short", file.too_short}});
  }
  return object;
}

class Printer : public ConsoleListener<DedupListener> {
 public:
  Printer(const DedupOptions& options, Console& console) : ConsoleListener(console), options_(options) {}

  void print_total(const std::string& total) {
    options_.json || options_.fdupes || options_.estimate.lists_pieces ? on_note(total, {})
                                                                       : console_.print(total + "\n");
  }

  void note_skipped(const Skipped& skipped) {
    if (skipped.side_files > 0)
      on_note("skipped " + counted(skipped.side_files, "side file") + (skipped.side_files > 1 ? ", such as " : ": ") +
                  skipped.first_side_file,
              {});
    if (options_.quiet || skipped.links + skipped.special_files + skipped.second_names == 0) return;
    on_note(fmt::format("skipped {}, {} and {} of files already seen", counted(skipped.links, "symbolic link"),
                        counted(skipped.special_files, "special file"), counted(skipped.second_names, "further name")),
            {});
  }

  void on_duplicates(const DuplicateGroup& group) override {
    const bool is_checked = group.hosts.empty();
    if (options_.quiet) return;
    if (options_.fdupes) return print_as_fdupes(group);
    if (options_.json) {
      Json object{{"digest", to_hex(group.digest)}, {"size", group.size}};
      put_names(object, "paths", group.paths);
      if (!is_checked) object["hosts"] = group.hosts;
      if (is_checked) object["freed_bytes"] = group.waste();
      object["checked"] = is_checked;
      return print_json(console_, object);
    }
    console_.print(fmt::format("{} wasted: {} of {}{}\n", human_size(group.waste()),
                               counted(group.paths.size(), options_.folders ? "folder" : "file"),
                               human_size(group.size), is_checked ? "" : kNotChecked));
    for (size_t index = 0; index < group.paths.size(); ++index)
      console_.print("  " + console_.shown((is_checked ? "" : group.hosts[index] + ":") + group.paths[index]) + "\n");
    console_.print("\n");
  }

  void on_repeats(const RepeatGroup& group) override {
    is_cut_short_ = group.count > kShownPlaces;
    const std::string digest = group.digest.empty() ? "" : fmt::format(R"("digest":"{}",)", to_hex(group.digest));
    console_.print(options_.json ? fmt::format(R"({{{}"size":{},"lines":[)", digest, group.size)
                                 : fmt::format("{} wasted: {} times\n", human_size(group.waste), group.count));
  }

  void on_place(const LinePlace& place, bool is_last) override {
    std::string text = options_.json ? "{" : "  " + console_.shown(place.path);
    if (options_.json) {
      speller_.append(place, text);
      text += is_last ? "}]}\n" : "},";
    } else {
      if (place.line > 0) text += fmt::format(":{}", place.line);
      if (place.field != nullptr) text += " (" + console_.shown(*place.field) + ")";
      // Rounded down, so that only equal sets show as 1.
      if (place.similarity)
        text += fmt::format(" (similarity {})", static_cast<int>(*place.similarity * 1000 + 1e-9) / 1000.0);
      text += place.is_overlap ? " (overlap)\n" : "\n";
      if (is_last) text += is_cut_short_ ? "  and so on\n\n" : "\n";
    }
    console_.print(text);
  }

  void on_shared(const SharedFile& file) override {
    if (!options_.json) {
      const std::string size = file.bytes > 0 ? human_size(file.bytes) : "what is counted above";
      return console_.print(fmt::format("{}: {} {} with {}\n", console_.shown(file.path),
                                        options_.dry_run ? "would share" : "shares", size,
                                        console_.shown(file.source)));
    }
    Json object;
    put_name(object, "path", file.path);
    put_name(object, "source", file.source);
    object.update({{"shared_bytes", file.bytes}, {"dry_run", options_.dry_run}});
    print_json(console_, object);
  }

  void on_piece(const Piece& piece) override {
    Json object;
    put_name(object, "path", piece.path);
    object.update({{"method", name_of(piece.method)},
                   {"offset", piece.offset},
                   {"length", piece.length},
                   {"digest", to_hex(piece.digest)}});
    print_json(console_, object);
  }

 private:
  // The format has no escapes, so a name with a newline would be read as the names of other files.
  void print_as_fdupes(const DuplicateGroup& group) {
    std::vector<std::string> paths;
    for (const std::string& path : group.paths) {
      if (path.find('\n') == std::string::npos) {
        paths.push_back(console_.prints_to_terminal() ? printable(path) : path);
      } else {
        console_.fail(path + ": left out, since fdupes' format cannot hold a newline; use --json");
      }
    }
    if (paths.size() < 2) return;
    for (const std::string& path : paths) console_.print(path + "\n");
    console_.print("\n");
  }

  const DedupOptions& options_;
  dedup::PlaceSpeller speller_{console_.prints_to_terminal()};
  bool is_cut_short_ = false;
};

}  // namespace

void run_find_files(const DedupOptions& options, Console& console) {
  const DuplicatesRequest request{.paths = options.paths,
                                  .against = options.against,
                                  .indexes = options.indexes,
                                  .saved_digests = options.save_digests,
                                  .whole_folders = options.folders,
                                  .with_empty_files = options.empty,
                                  .filter = options.selection.filter,
                                  .against_filter = options.against_filter,
                                  .function = options.function(),
                                  .gpu = gpu()};
  Printer printer(options, console);
  const DuplicateTotals totals = find_duplicates(options.open_session(console), request, printer);
  printer.note_skipped(totals.skipped);
  if (options.quiet && options.json)
    print_json(console, {{"duplicates", totals.duplicates}, {"groups", totals.groups}, {"bytes", totals.wasted_bytes}});
  // Folders can lie inside others that are listed, and then count twice.
  printer.print_total(
      fmt::format("{} in {}; {}{} ({} bytes) could be freed{}", counted(totals.duplicates, "duplicate"),
                  counted(totals.groups, "group"), options.folders || options.paths.empty() ? "up to " : "",
                  human_size(totals.wasted_bytes), totals.wasted_bytes, options.paths.empty() ? kNotChecked : ""));
}

void run_find_repeats(const DedupOptions& options, Console& console) {
  RepeatsRequest request = options.repeats;
  request.paths = options.paths;
  request.against = options.against;
  request.saved_digests = options.save_digests;
  request.listed_places = options.quiet ? 0 : options.json ? UINT64_MAX : kShownPlaces;
  request.lists_digests = options.json;
  request.selection = options.selection;
  request.against_filter = options.against_filter;
  request.function = options.function();
  request.gpu = gpu();
  Printer printer(options, console);
  const RepeatTotals totals = find_repeats(options.open_session(console), request, printer);
  printer.note_skipped(totals.skipped);
  if (totals.keyless > 0)
    printer.on_note(
        counted(totals.keyless, "record") + " in no group, for a missing field or for having only null or NaN", {});
  if (totals.bad_rows > 0) {
    printer.on_note(counted(totals.bad_rows, "row") + (request.bad_rows == BadRows::kDrop ? " dropped" : " kept") +
                        ", for not being JSON",
                    {});
  }
  const char* noun = request.records ? "record" : "line";
  if (totals.textless > 0)
    printer.on_note(counted(totals.textless, noun) + " compared only exactly, for holding other values than strings",
                    {});
  if (totals.crowded > 0) {
    printer.on_note(
        counted(totals.crowded, noun) +
            " kept after a comparison with only some of very many candidates, so a few may be near-duplicates",
        {});
  }
  if (options.quiet && options.json) print_json(console, json_of(totals, request));
  for (const TestFileTotals& file : totals.test_files) {
    printer.print_total(fmt::format(
        "{}: {} of {} found{}", console.shown(file.path), file.found, counted(file.records, "test record"),
        file.too_short == 0 ? ""
                            : fmt::format("; {} too short to be looked for within a longer text", file.too_short)));
  }
  std::string kinds;
  if (request.near) kinds += fmt::format(", {} of them near", totals.near);
  if (!request.against.empty()) kinds += fmt::format(", {} of them in the other data", totals.known);
  printer.print_total(fmt::format("{} among {}{}; {} ({} bytes) could be freed", counted(totals.repeats, "repeat"),
                                  counted(totals.lines, noun), kinds, human_size(totals.repeat_bytes),
                                  totals.repeat_bytes));
}

void run_reclaim(const DedupOptions& options, Console& console) {
  const ReclaimRequest request{options.paths, options.dry_run, options.selection.filter, options.function(), gpu()};
  Printer printer(options, console);
  const ReclaimTotals totals = reclaim_storage(options.open_session(console), request, printer);
  printer.note_skipped(totals.skipped);
  if (!totals.ok && totals.files == 0) return;
  printer.print_total(fmt::format("{} ({} bytes) in {} {}", human_size(totals.bytes), totals.bytes,
                                  counted(totals.files, "file"), options.dry_run ? "would be shared" : "newly shared"));
}

void run_estimate(const DedupOptions& options, Console& console) {
  EstimateRequest request = options.estimate;
  request.paths = options.paths;
  request.filter = options.selection.filter;
  request.function = options.function();
  request.gpu = gpu();
  Printer printer(options, console);
  const EstimateTotals totals = estimate_savings(options.open_session(console), request, printer);
  printer.note_skipped(totals.skipped);

  constexpr auto kRow = "{:<26}{:>12}{:>12}{:>12}{:>12}{:>12}{:>8}";
  if (!options.json)
    printer.print_total(fmt::format(kRow, "method", "pieces", "unique", "size", "after", "saved", "share"));
  for (const Savings& each : totals.savings) {
    const uint64_t saved = each.bytes - each.unique_bytes;
    if (options.json && !request.lists_pieces) {
      print_json(console, {{"method", name_of(each.method)},
                           {"pieces", each.pieces},
                           {"unique_pieces", each.unique_pieces},
                           {"bytes", each.bytes},
                           {"unique_bytes", each.unique_bytes},
                           {"saved_bytes", saved}});
      continue;
    }
    const std::string label = each.method == SavingMethod::kFiles ? "whole files"
                              : each.method == SavingMethod::kBlocks
                                  ? "blocks of " + human_size(request.block_size)
                                  : "chunks of about " + human_size(request.chunk_size);
    printer.print_total(fmt::format(kRow, label, each.pieces, each.unique_pieces, human_size(each.bytes),
                                    human_size(each.unique_bytes), human_size(saved),
                                    fmt::format("{:.1f}%", 100.0 * saved / std::max<uint64_t>(each.bytes, 1))));
  }
}

void run_index(const DedupOptions& options, Console& console) {
  const IndexRequest request{options.paths, options.indexes[0], options.drop_absent, options.selection.filter,
                             options.function()};
  ConsoleListener listener(console);
  const IndexTotals totals = update_index(options.open_session(console), request, listener);
  if (options.json) {
    print_json(console, {{"unchanged", totals.unchanged},
                         {"hashed", totals.hashed},
                         {"hashed_bytes", totals.hashed_bytes},
                         {"dropped", totals.dropped},
                         {"kept", totals.kept}});
  } else {
    console.print(fmt::format("{} unchanged, {} hashed ({}), {} dropped\n", totals.unchanged, totals.hashed,
                              human_size(totals.hashed_bytes), totals.dropped));
  }
}

}  // namespace hopsum::cli
