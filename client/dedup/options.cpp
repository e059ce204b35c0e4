#include "dedup/options.h"

#include <algorithm>

#include "support/command_line.h"

namespace hopsum::cli {
namespace {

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
  find.add_option("--field", options.field, "Compare records by this field alone")->type_name("NAME")->needs(records);
  find.add_option("-o,--output", options.output, "Write the lines or records, less the repeats, to this new file")
      ->type_name("FILE");
  find.callback([&options] {
    if (options.output && !options.lines && !options.records)
      throw CLI::RequiresError("--output", "--lines or --records");
    if (options.output == "-") throw CLI::ValidationError("--output", "it needs a file");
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
  CLI::App app("Finds duplicates, and what removing them would save. It never changes your files.", "hopsum-dedup");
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
  app.callback([&] {
    options.settle_route(*app.get_subcommands().at(0), options.paths.empty());
    if (options.on_server && options.output)
      throw CLI::ValidationError("--output", "the daemon never sends a file's bytes, so run this where the data is");
  });
  return parse_command_line(app, argc, argv);
}

}  // namespace hopsum::cli
