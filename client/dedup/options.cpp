#include "dedup/options.h"

#include <algorithm>

#include "support/command_line.h"
#include "support/text.h"

namespace hopsum::cli {
namespace {

constexpr const char* kLinesGroup = "Lines and records";

CLI::Validator new_name() {
  return {[](const std::string& path) { return path.empty() || path == "-" ? "it needs a name" : ""; }, ""};
}

void add_line_options(CLI::App& find, DedupOptions& options, CLI::Option* records) {
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return find.add_option(name, value, help)->type_name(type)->group(kLinesGroup);
  };
  // Bound to a vector, "[a,b]" would be taken for a list.
  find.add_option_function<std::string>(
          "--field", [&options](const std::string& field) { options.fields.push_back(field); },
          "Compare records by this member alone; a.b is b within a. May be repeated")
      ->trigger_on_parse()
      ->type_name("NAME")
      ->group(kLinesGroup)
      ->needs(records);
  find.add_flag("--allow-absent-fields", options.allow_absent_fields, "Go on even if no record has a field")
      ->group(kLinesGroup)
      ->needs(records);
  add("--bad-rows", options.bad_rows, "WHAT", "For a row that is not JSON: fail (the default), keep or drop")
      ->check(CLI::IsMember({"fail", "keep", "drop"}).description(""))
      ->needs(records);
  auto* output =
      add("-o,--output", options.output, "FILE", "Write all but the repeats to this new file; .gz and .zst compress it")
          ->check(new_name());
  add("--output-dir", options.output_dir, "DIR", "The same, with the inputs' layout, names and compression")
      ->check(new_name())
      ->excludes(output);
  add("--removed", options.removed, "FILE", "List each dropped line, and the one kept for it, in this new file")
      ->check(new_name());
  add("--memory", options.memory, "SIZE", "Stay within this, from 64M (default: half of the machine's or the cgroup's)")
      ->transform(size_in_bytes(uint64_t{64} << 20));
  add("--temp-dir", options.temp_dir, "DIR", "Where digests go past that (default: $TMPDIR, or /var/tmp)")
      ->check(CLI::ExistingDirectory.description(""));
}

void settle_line_options(const CLI::App& find, DedupOptions& options) {
  for (const CLI::Option* option : find.get_options()) {
    if (option->get_group() == kLinesGroup && option->count() > 0 && !options.lines && !options.records)
      throw CLI::RequiresError(option->get_name(), "--lines or --records");
  }
  std::ranges::sort(options.fields);
  options.fields.erase(std::ranges::unique(options.fields).begin(), options.fields.end());
  if (options.fields.size() > dedup::kMaxFields) throw CLI::ValidationError("--field", "there may be 64");
  for (const std::string& field : options.fields) {
    if (field.empty() || !is_utf8(field)) throw CLI::ValidationError("--field", "it needs a name, in UTF-8");
  }
  for (const char* suffix : {".xz", ".bz2", ".lz4", ".zip", ".parquet"}) {
    if (options.output.value_or("").ends_with(suffix) || options.removed.value_or("").ends_with(suffix))
      throw CLI::ValidationError(std::string("an output is plain text, .gz or .zst, and never ") + suffix);
  }
  for (const auto& [a, b] : {std::tie(options.output, options.removed), std::tie(options.output, options.save_digests),
                             std::tie(options.removed, options.save_digests)}) {
    if (a && a == b) throw CLI::ValidationError(*a, "each output needs a name of its own");
  }
  const auto dashes = options.lines || options.records ? std::ranges::count(options.paths, "-") : 0;
  if (dashes > 1) throw CLI::ValidationError("-", "standard input can be read only once");
  if (dashes > 0 && options.output_dir)
    throw CLI::ValidationError("--output-dir", "standard input has no name; use -o");
  if (dashes > 0 && options.on_server)
    throw CLI::ValidationError("--on-server", "the daemon cannot read standard input");
}

void add_find_options(CLI::App& find, DedupOptions& options) {
  auto* index = find.add_option("--index", options.indexes,
                                "Rule files out by this index; with no PATH, use indexes alone. May be repeated")
                    ->type_name("FILE")
                    ->allow_extra_args(false);
  auto* fdupes = find.add_flag("--fdupes", options.fdupes, "Print groups as fdupes does")->excludes("--json");
  auto* empty = find.add_flag("--empty", options.empty, "Count empty files too");
  auto* folders = find.add_flag("--folders", options.folders, "Find whole folders instead")->excludes(empty);
  auto* lines =
      find.add_flag("--lines", options.lines, "Find repeated lines instead")->excludes(index, fdupes, empty, folders);
  auto* records = find.add_flag("--records", options.records,
                                "Find repeated JSON Lines records instead, whatever their spacing and order of keys")
                      ->excludes(index, fdupes, empty, folders, lines);
  find.add_option("--against", options.against,
                  "Also count what occurs in this other data, or in these saved digests. May be repeated")
      ->type_name("PATH")
      ->allow_extra_args(false)
      ->excludes(folders);
  find.add_option("--save-digests", options.save_digests, "Keep the inputs' digests in this new file, for --against")
      ->type_name("FILE")
      ->check(new_name())
      ->excludes(folders);
  find.add_flag("-q,--quiet", options.quiet, "Print only the totals")->excludes(fdupes);
  add_line_options(find, options, records);
  find.callback([&find, &options] {
    settle_line_options(find, options);
    if (options.paths.empty() && (options.save_digests || !options.against.empty())) throw CLI::RequiredError("PATH");
    if (!options.paths.empty()) return;
    if (options.indexes.empty() || options.folders) throw CLI::RequiredError("PATH");
    if (options.fdupes) {
      throw CLI::ValidationError(
          "--fdupes",
          "groups from indexes alone are not checked against the files, and this format gets piped into rm");
    }
  });
}

void add_estimate_options(CLI::App& estimate, DedupOptions& options) {
  estimate.get_option("PATH")->required();
  estimate.add_option("--method", options.methods, "Only these of files, blocks and chunks")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"files", "blocks", "chunks"}).description(""))
      ->type_name("LIST");
  estimate.add_option("--block-size", options.block_size, "Of fixed blocks, from 256 to 16M (default 64K)")
      ->transform(size_in_bytes(256))
      ->check(CLI::Range(256, 16 << 20).description(""))
      ->type_name("SIZE");
  estimate
      .add_option("--chunk-size", options.chunk_size,
                  "The average of content-defined chunks: a power of two from 256 to 4M (default 64K)")
      ->transform(size_in_bytes(256))
      ->type_name("SIZE");
  estimate.add_flag("--list", options.list, "Print each chunk's offset, length and digest as JSON Lines instead");
  estimate.callback([&options] {
    options.command = DedupOptions::Command::kEstimate;
    if (options.list && options.methods.empty()) options.methods = {"chunks"};
    if (options.list && std::ranges::count(options.methods, "files") > 0)
      throw CLI::ValidationError("--list", "for whole files, use hopsum -r --json");
  });
}

}  // namespace

std::optional<int> read_options(int argc, char** argv, DedupOptions& options) {
  CLI::App app("Finds duplicates, and what removing them would save. It never changes what your files hold.",
               "hopsum-dedup");
  app.footer("Exit status: 0 all well, with or without duplicates; 1 something could not be read; 2 wrong usage.");
  app.require_subcommand(1);
  const auto command = [&](const char* name, const char* help) -> CLI::App& {
    CLI::App& added = *app.add_subcommand(name, help);
    add_names(added, "PATH", options.paths, "Files and folders");
    added.add_flag("--json", options.json, "Print one JSON object a line");
    options.add_function_options(added);
    options.add_filter_options(added);
    options.add_route_options(added);
    return added;
  };
  add_find_options(command("find", "Group identical files, folders, lines or records"), options);
  add_estimate_options(
      command("estimate", "Compare the savings of whole files, fixed blocks and content-defined chunks"), options);
  CLI::App& index = command("index", "Keep files' digests in a SQLite index, reading only what has changed");
  index.get_option("PATH")->required();
  index.add_option("--index", options.indexes, "The index")
      ->type_name("FILE")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  index.add_flag("--drop-absent", options.drop_absent, "Drop entries even if their drive seems not to be mounted");
  index.callback([&options] { options.command = DedupOptions::Command::kIndex; });
  CLI::App& reclaim = command("reclaim", "Have identical files share their storage, on XFS or Btrfs");
  reclaim.get_option("PATH")->required();
  reclaim.add_flag("-n,--dry-run", options.dry_run, "Only say what would be shared");
  reclaim.callback([&options] {
    options.command = DedupOptions::Command::kReclaim;
    if (options.on_server)
      throw CLI::ValidationError("--on-server", "the daemon only reads, so run this where the data is");
  });
  app.callback([&] {
    options.settle_route(*app.get_subcommands().at(0), options.paths.empty());
    if (options.on_server && (options.output || options.output_dir))
      throw CLI::ValidationError(options.output ? "--output" : "--output-dir",
                                 "the daemon never sends a file's bytes, so run this where the data is");
  });
  return parse_command_line(app, argc, argv);
}

}  // namespace hopsum::cli
