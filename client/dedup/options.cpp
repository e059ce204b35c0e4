#include "dedup/options.h"

#include <algorithm>

#include "dedup/digest_set.h"
#include "support/ascii.h"
#include "support/command_line.h"

namespace hopsum::cli {
namespace {

constexpr const char* kDedupIntroduction =
    R"(Finds duplicates, and what removing them would save. It never changes what your files hold.

  hopsum-dedup find photos                      list the groups of identical files
  hopsum-dedup find card --against photos       list the files that are already there
  hopsum-dedup find --lines big.txt -o new.txt  write a file without its repeated lines
  hopsum-dedup find --records --field text corpus --against test --output-dir clean
                                                clean a corpus of JSON Lines
  hopsum-dedup find --records --field text corpus --near 0.8 --output-dir clean
                                                drop its near-duplicates too
  hopsum-dedup reclaim /srv/models              have identical files share their storage
  hopsum-dedup estimate backups                 see what blocks or chunks would save
  hopsum-dedup index photos --index photos.db   keep the digests for later runs)";

struct DedupMode {
  std::string_view name, chosen_by;       // the name starts with its subcommand
  std::array<std::string_view, 3> takes;  // beside kEverywhere
  decltype(DedupOptions::run) run;
};

constexpr std::string_view kEverywhere =
    "--json --algorithm --custom --custom-file --include --exclude --no-dereference --backend --num-threads "
    "--verify-share --server --token-file --tls-ca --tls-cert --tls-key --patience";
constexpr std::string_view kOnData = "PATH --streams --on-server --server-dir --rate --no-sign-request";
constexpr std::string_view kOnCorpus =
    "--against --against-exclude --save-digests --output --output-dir --removed --memory --temp-dir --quiet "
    "--dereference --near --shingle --overlap --against-field";

// The first that fits is used.
constexpr DedupMode kDedupModes[] = {
    {"find --records",
     "--records",
     {kOnData, kOnCorpus, "--field --allow-absent-fields --bad-rows --keep-highest --keep-lowest"},
     run_find_repeats},
    {"find --lines", "--lines", {kOnData, kOnCorpus}, run_find_repeats},
    {"find --folders", "--folders", {kOnData, "--index --fdupes --quiet"}, run_find_files},
    {"find --save-digests",
     "--save-digests",
     {kOnData, "--against --against-exclude --empty --fdupes --quiet"},
     run_find_files},
    {"find without --lines or --records",
     "PATH",
     {kOnData, "--against --against-exclude --index --empty --fdupes --quiet"},
     run_find_files},
    {"find with no PATH", "--index", {"--empty --quiet"}, run_find_files},
    {"estimate", "PATH", {kOnData, "--method --block-size --chunk-size --list"}, run_estimate},
    {"index", "PATH", {kOnData, "--index --drop-absent"}, run_index},
    {"reclaim", "PATH", {"--streams --dry-run"}, run_reclaim},
};

void refuse_usage_if(bool is_wrong, const std::string& why) {
  if (is_wrong) throw CLI::ValidationError(why);
}

const DedupMode& choose_dedup_mode(const CLI::App& command) {
  const auto is_given = [&](std::string_view name) { return command.count(std::string(name)) > 0; };
  const auto* mode = std::ranges::find_if(kDedupModes, [&](const DedupMode& each) {
    return each.name.starts_with(command.get_name()) && is_given(each.chosen_by);
  });
  if (mode == std::end(kDedupModes) || (!is_given("PATH") && mode->chosen_by != "--index"))
    throw CLI::RequiredError("PATH");
  for (const CLI::Option* option : command.parse_order()) {
    const std::string given = option->get_name();
    const auto has_it = [&](std::string_view list) { return std::ranges::count(split_words(list, " "), given) > 0; };
    refuse_usage_if(!has_it(kEverywhere) && !has_it(mode->chosen_by) && std::ranges::none_of(mode->takes, has_it),
                    std::string(mode->name) + " does not take " + all_names_of(*option));
  }
  return *mode;
}

void add_find_options(CLI::App& find, DedupOptions& options) {
  const char* group = "";
  const auto flag = [&](const char* name, bool& value, const char* help) {
    return find.add_flag(name, value, help)->group(group);
  };
  const auto option = [&](const char* name, auto& value, const char* type, const char* help) {
    return find.add_option(name, value, help)->type_name(type)->allow_extra_args(false)->group(group);
  };
  const CLI::Validator is_name([](const std::string& path) { return path == "-" ? "it needs a name" : ""; }, "");
  // Bound to a vector, "[a,b]" would be taken for a list.
  const auto names = [&](const char* name, std::vector<std::string>& values, const char* help) {
    return find
        .add_option_function<std::string>(
            name, [&values](const std::string& value) { values.push_back(value); }, help)
        ->trigger_on_parse()
        ->type_name("NAME")
        ->group(group);
  };
  RepeatsRequest& repeats = options.repeats;

  group = "What to find";
  flag("--folders", options.folders, "Find whole folders instead of files");
  find.add_flag("--lines", "Find repeated lines instead")->group(group);
  flag("--records", repeats.records,
       "Find repeated JSON Lines records instead, whatever their spacing and order of keys");
  auto* quiet = flag("-q,--quiet", options.quiet, "Print only the totals");

  group = "Files and folders";
  option("--index", options.indexes, "FILE",
         "Rule files out by this index; with no PATH, use indexes alone. May be repeated");
  flag("--fdupes", options.fdupes, "Print groups as fdupes does")->excludes("--json", quiet);
  flag("--empty", options.empty, "Count empty files too");

  group = "Other data";
  auto* against = option("--against", options.against, "PATH",
                         "Also count what occurs in this other data, or in these saved digests. May be repeated");
  option("--against-exclude", options.against_filter.excludes, "PATTERN",
         "In the other data, leave out what matches. --include and --exclude are for the inputs alone")
      ->needs(against);
  option("--save-digests", options.save_digests, "FILE", "Keep the inputs' digests in this new file, for --against")
      ->check(is_name);

  group = "Lines and records";
  auto* field =
      names("--field", repeats.fields, "Compare records by this member alone; a.b is b within a. May be repeated");
  names("--against-field", repeats.against_fields,
        "The member to compare in the other data. If repeated, each counts by itself")
      ->needs(against);
  auto* highest = option("--keep-highest", repeats.keep_highest, "NAME",
                         "Keep the record with the highest number or date in this member, not the first");
  option("--keep-lowest", repeats.keep_lowest, "NAME", "The same for the lowest")->excludes(highest);
  flag("--allow-absent-fields", repeats.allows_absent_fields, "Go on even if no record has a field")->needs(field);
  find.add_option_function<std::string>(
          "--bad-rows",
          [&repeats](const std::string& what) {
            repeats.bad_rows = what == "keep" ? BadRows::kKeep : what == "drop" ? BadRows::kDrop : BadRows::kFail;
          },
          "For a row that is not JSON: fail (the default), keep or drop")
      ->check(CLI::IsMember({"fail", "keep", "drop"}).description(""))
      ->type_name("WHAT")
      ->group(group);
  option("-o,--output", repeats.output, "FILE", "Write all but the repeats to this new file; .gz and .zst compress it")
      ->check(is_name);
  option("--output-dir", repeats.output_folder, "DIR", "The same, with the inputs' layout, names and compression")
      ->check(is_name);
  option("--removed", repeats.removed, "FILE", "List each dropped line, and the one kept for it, in this new file")
      ->check(is_name);
  option("--memory", repeats.memory, "SIZE",
         "Stay within this, from 64M (default: half of the machine's or the cgroup's)")
      ->transform(size_in_bytes(1));
  option("--temp-dir", repeats.temporary_folder, "DIR", "Where digests go past that (default: $TMPDIR, or /var/tmp)")
      ->check(CLI::ExistingDirectory.description(""));

  group = "Near-duplicates and overlap";
  auto* near = option("--near", repeats.near, "SIMILARITY",
                      "Also drop what is at least this similar to a kept line or record, from 0.5 to 1");
  option("--shingle", repeats.shingle, "WORDS",
         "Similarity is the share of runs of this many words that both have (default 5)")
      ->needs(near);
  option("--overlap", repeats.overlap, "WORDS",
         "Also drop what shares a run of this many words, such as 13, with the other data")
      ->needs(against);

  find.callback([&options] {
    refuse_usage_if(
        options.fdupes && options.paths.empty() && !options.indexes.empty(),
        "--fdupes: groups from indexes alone are not checked against the files, and this format gets piped into rm");
    refuse_usage_if(
        options.fdupes && std::ranges::any_of(options.against, dedup::is_digest_set),
        "--fdupes: digests do not show that the other data still exists, and this format gets piped into rm");
  });
}

void add_estimate_options(CLI::App& estimate, EstimateRequest& request) {
  const auto choose = [&request](const std::vector<std::string>& methods) {
    request.files = std::ranges::count(methods, "files") > 0;
    request.blocks = std::ranges::count(methods, "blocks") > 0;
    request.chunks = std::ranges::count(methods, "chunks") > 0;
  };
  estimate.add_option_function<std::vector<std::string>>("--method", choose, "Only these of files, blocks and chunks")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"files", "blocks", "chunks"}).description(""))
      ->type_name("LIST");
  estimate.add_option("--block-size", request.block_size, "Of fixed blocks, from 256 to 16M (default 64K)")
      ->transform(size_in_bytes(256))
      ->type_name("SIZE");
  estimate
      .add_option("--chunk-size", request.chunk_size,
                  "The average of content-defined chunks: a power of two from 256 to 4M (default 64K)")
      ->transform(size_in_bytes(256))
      ->type_name("SIZE");
  estimate.add_flag("--list", request.lists_pieces,
                    "Print each chunk's offset, length and digest as JSON Lines instead");
  estimate.callback([&estimate, &request, choose] {
    if (request.lists_pieces && estimate.count("--method") == 0) choose({"chunks"});
    refuse_usage_if(request.lists_pieces && request.files, "--list: for whole files, use hopsum -r --json");
    refuse_usage_if(estimate.count("--block-size") > 0 && !request.blocks, "--block-size needs --method blocks");
    refuse_usage_if(estimate.count("--chunk-size") > 0 && !request.chunks, "--chunk-size needs --method chunks");
  });
}

}  // namespace

std::optional<int> read_options(int argc, char** argv, DedupOptions& options) {
  CLI::App app(kDedupIntroduction, "hopsum-dedup");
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
      command("estimate", "Compare the savings of whole files, fixed blocks and content-defined chunks"),
      options.estimate);
  CLI::App& index = command("index", "Keep files' digests in a SQLite index, reading only what has changed");
  index.add_option("--index", options.indexes, "The index")
      ->type_name("FILE")
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  index.add_flag("--drop-absent", options.drop_absent, "Drop entries even if their drive seems not to be mounted");
  command("reclaim", "Have identical files share their storage, on XFS or Btrfs")
      .add_flag("-n,--dry-run", options.dry_run, "Only say what would be shared");
  app.callback([&] {
    const CLI::App& chosen = *app.get_subcommands().at(0);
    options.run = choose_dedup_mode(chosen).run;
    options.settle_route(chosen, options.paths.empty());
  });
  return parse_command_line(app, argc, argv);
}

}  // namespace hopsum::cli
