#include "cli/options.h"

#include <algorithm>

#include "dataset/manifest.h"
#include "support/ascii.h"
#include "support/command_line.h"

namespace hopsum::cli {
namespace {

using Names = std::initializer_list<const char*>;

void add_options(CLI::App& app, Options& options) {
  const char* group = "Function";
  const auto flag = [&](const char* name, bool& value, const char* help) {
    app.add_flag(name, value, help)->group(group);
  };
  const auto option = [&](const char* name, auto& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type)->group(group);
  };
  add_names(app, "FILE", options.inputs, "With none, or with -, standard input");
  options.add_function_options(app, true);
  option("-l,--length", options.length, "BYTES", "The length of the output")->transform(size_in_bytes(1));
  option("--domain", options.domain, "HEX", "TurboSHAKE's domain byte, 01 to 7F (default 1F)");
  option("--key-file", options.key_file, "FILE", "Compute HopMAC, or Koala, with this file's exact bytes as the key");

  group = "Output";
  flag("--no-names", options.no_names, "Print only the digests");
  flag("--raw", options.raw, "Write one input's digest as bytes");
  flag("--tag", options.tag, "Print TAG (NAME) = HEX");
  flag("-z,--zero", options.zero, "Lines and lists end in a zero byte, and names are not escaped");
  flag("--json", options.json, "Print one JSON object a line");
  flag("-b,--binary,!-t,!--text", options.binary,
       "Mark names with * as coreutils does, or do not; the digest is the same");
  option("-o,--output", options.output, "FILE", "Write to this file, which appears whole or not at all");
  flag("--force", options.force, "Let -o or --write-map replace an existing file");
  flag("--resume", options.resume, "Go on with a killed --write-map or -r -o");
  app.add_flag("--progress,!--no-progress", options.progress,
               "Report progress though standard error is no terminal, a line every 3 s; or never")
      ->group(group);

  group = "Folders";
  flag("-r,--recursive", options.recursive, "Hash the files under each folder");
  flag("--tree", options.tree, "Print one digest for each folder");
  flag("--update", options.update, "With -r -o: read only the files that are new or modified, and drop deleted ones");
  flag("--drop-absent", options.drop_absent, "With --update: drop entries whose drive seems not to be mounted");
  option("--files-from", options.files_from, "FILE", "Take names from this file, one a line; - is standard input");
  options.add_filter_options(app);

  group = "Models";
  flag("--tensors", options.tensors,
       "Take each FILE as a safetensors file, index or folder, with a line for each tensor");

  group = "Checking";
  flag("-c,--check", options.check, "Check the files that each FILE lists");
  option("--audit", options.audit, "DIR", "With -c: hold the list against all of DIR");
  option("--expect", options.expect, "HEX", "Check one input against this digest");
  flag("--compare", options.compare, "Compare two manifests or two leaf maps, without the data");
  flag("--quiet", options.quiet, "Print nothing for what is OK");
  flag("--status", options.status, "Print no results; the exit status tells");
  flag("--ignore-missing", options.ignore_missing, "Pass over listed files that do not exist");
  app.add_flag("-w,--warn,--strict", "Accepted for coreutils' sake: a malformed line always fails")->group(group);

  app.add_flag("--no-mmap", "Accepted for k12sum's sake: files are never mapped")->group(group);

  group = "Disk images";
  option("--image", options.image, "FORMAT", "raw, the default, or qcow2: hash the disk that the guest sees")
      ->check(CLI::IsMember({"raw", "qcow2"}).description(""));
  option("--allow-backing", options.allowed_backing, "PATH",
         "Read this backing file, or those in this folder, though outside the image's; may be repeated")
      ->allow_extra_args(false);
  option("--write-map", options.write_map, "FILE", "Also save the leaves' chaining values");
  option("--check-map", options.check_map, "FILE", "List the byte ranges that differ from this map");
  option("--range", options.range, "OFFSET:LENGTH",
         "Hash these bytes as the message; with --check-map, check only them");
  option("--base-map", options.base_map, "FILE", "Take what has not changed from this map, on trust");
  option("--changed", options.changed, "FILE",
         "With --base-map: OFFSET LENGTH lines, or nbdinfo's dirty bitmap; a qcow2 overlay needs none");
  flag("--direct", options.direct, "Bypass the page cache");

  options.add_route_options(app);
  group = "Where the hashing is done";
  flag("--devices", options.devices, "List the CPU and the GPUs, or say why there is none");
  flag("--self-test", options.self_test, "Run the known-answer tests on every back end");
}

// An option that would have no effect is an error, never ignored.
void check_combination(const CLI::App& app, const Options& options) {
  // Asked hundreds of times, and CLI11 would search all its options each time.
  const auto given = [parsed = app.parse_order()](const char* name) {
    return std::ranges::any_of(parsed, [&](const CLI::Option* option) { return option->check_name(name); });
  };
  const auto excludes = [&](Names these, Names those) {
    for (const char* one : these) {
      for (const char* other : those) {
        if (given(one) && given(other) && std::string_view(one) != other) throw CLI::ExcludesError(one, other);
      }
    }
  };
  const auto needs = [&](Names these, Names any_of) {
    for (const char* one : these) {
      if (given(one) && std::ranges::none_of(any_of, given))
        throw CLI::RequiresError(one, CLI::detail::join(std::vector(any_of), " or "));
    }
  };
  const Names commands = {"--check", "--compare", "--check-map", "--write-map", "--tree", "--devices", "--self-test"};
  const Names forms = {"--no-names", "--raw", "--tag", "--json"};
  excludes(commands, commands);
  excludes(forms, forms);
  excludes({"--zero"}, {"--raw"});
  excludes({"--check", "--compare", "--check-map", "--expect", "--devices", "--self-test"},
           {"--no-names", "--raw", "--files-from"});
  excludes({"--compare", "--check-map", "--expect", "--devices", "--self-test"}, {"--tag", "--output"});
  if (options.sha256) {
    const auto refuse = [](const std::string& why) { throw CLI::ValidationError("-a sha256", why); };
    if (!options.check) refuse("it only checks lists, with -c; sha256sum makes them");
    if (given("--server") || options.on_server) refuse("daemons do not compute it; run hopsum where the data is");
    if (options.engine.backend == Backend::kGpu) refuse("it runs only on the CPU");
    for (const char* name : {"--audit", "--tensors", "--length", "--key-file", "--custom", "--custom-file", "--domain",
                             "--range", "--image"}) {
      if (given(name)) throw CLI::ExcludesError("-a sha256", name);
    }
    excludes({"--output"}, {"--ignore-missing"});
    needs({"--tag"}, {"--output"});
  } else {
    excludes({"--check"}, {"--tag", "--output"});
  }
  excludes({"--image", "--range", "--base-map"},
           {"--recursive", "--tree", "--audit", "--tensors", "--compare", "--devices", "--self-test"});
  excludes({"--base-map"}, {"--check", "--check-map", "--range", "--resume", "--output", "--files-from"});
  excludes({"--update"}, {"--tree", "--files-from", "--no-names"});
  needs({"--update"}, {"--recursive"});
  needs({"--update"}, {"--output"});
  needs({"--drop-absent"}, {"--update"});
  needs({"--changed"}, {"--base-map"});
  excludes({"--recursive", "--files-from"}, {"--check", "--compare", "--check-map", "--write-map", "--raw"});
  excludes({"--expect"}, {"--check", "--compare"});
  if (!options.base_map) excludes({"--expect"}, {"--write-map"});
  excludes({"--on-server"}, {"--devices", "--self-test", "--compare"});
  excludes({"--tree"}, {"--files-from", "--resume"});
  excludes({"--write-map"}, {"--output"});
  excludes({"--ignore-missing"}, {"--audit"});
  excludes({"--compare"}, {"--server", "--direct", "--key-file", "--custom", "--custom-file", "--domain"});
  excludes({"--devices", "--self-test"}, {"FILE", "--recursive", "--expect", "--algorithm", "--length", "--key-file",
                                          "--custom", "--custom-file", "--domain"});
  excludes({"--self-test"}, {"--server"});
  excludes({"--tensors"}, {"--compare", "--check-map", "--write-map", "--tree", "--devices", "--self-test",
                           "--recursive", "--files-from", "--raw", "--expect", "--ignore-missing", "--include",
                           "--exclude", "--dereference", "--no-dereference"});
  needs({"--audit", "--ignore-missing"}, {"--check"});
  needs({"--status"}, {"--check", "--expect", "--check-map", "--compare"});
  needs({"--quiet"}, {"--check", "--expect", "--check-map", "--compare", "--update", "--base-map"});
  needs({"--include", "--exclude"}, {"--recursive", "--tree", "--audit", "--compare"});
  needs({"--dereference", "--no-dereference"}, {"--recursive", "--tree", "--audit"});
  needs({"--force", "--resume"}, {"--output", "--write-map"});
  needs({"--resume"}, {"--recursive", "--write-map"});
  if (options.image != "qcow2" && given("--allow-backing"))
    throw CLI::RequiresError("--allow-backing", "--image qcow2");
  if (options.image != "qcow2" && options.base_map && !options.changed)
    throw CLI::RequiresError("--base-map", "--changed, or --image qcow2 and an overlay");
  if (!options.tree) excludes({"--expect"}, {"--recursive"});
  if (!options.expect) excludes({"--check-map"}, {"--key-file", "--length"});

  for (const char* name : {"--raw", "--expect", "--write-map", "--check-map", "--base-map", "--audit"}) {
    if (given(name) && options.inputs.size() > 1) throw CLI::ValidationError(name, "it takes one FILE");
  }
  if (options.write_map == "-") throw CLI::ValidationError("--write-map", "it needs a file");
  if (options.output == "-" && (options.update || options.sha256)) throw CLI::ValidationError("-o", "it needs a file");
  if (options.compare && options.inputs.size() != 2) throw CLI::ValidationError("--compare", "it takes two FILEs");
  const bool reads_standard_input =
      !options.check && (options.inputs.empty() ? !options.files_from && !options.recursive && !options.tree
                                                : std::ranges::count(options.inputs, "-") > 0);
  if (options.tensors && reads_standard_input)
    throw CLI::ValidationError("--tensors", "it needs a FILE: a checkpoint cannot be read from standard input");
  if (options.tensors && options.on_server)
    throw CLI::ValidationError("--tensors",
                               "it cannot read a header through --on-server, which returns no file's bytes");
  if (options.update && reads_standard_input) throw CLI::ValidationError("--update", "it cannot read standard input");
  if (options.changed == "-" && reads_standard_input)
    throw CLI::ValidationError("--changed", "it and the image cannot both be standard input");
  if (options.on_server && reads_standard_input)
    throw CLI::ValidationError("--on-server", "it needs a FILE: the daemon cannot read this process's standard input");
}

}  // namespace

std::optional<int> read_options(int argc, char** argv, Options& options) {
  CLI::App app("Prints or checks KangarooTwelve digests, on all cores and GPUs.", "hopsum");
  app.footer("Exit status: 0 all well, 1 a mismatch or a failure, 2 wrong usage.");
  add_options(app, options);
  app.callback([&] {
    options.sha256 = options.algorithm && is_sha256(*options.algorithm);
    if (options.sha256) options.algorithm.reset();
    check_combination(app, options);
    const bool is_koala = options.algorithm && *find_algorithm(*options.algorithm) == kKoala;
    options.settle_route(app, options.self_test || options.compare || is_koala || options.sha256);
  });
  const std::optional<int> status = parse_command_line(app, argc, argv);
  if (options.inputs.empty() && !options.files_from)
    options.inputs.emplace_back(options.recursive || options.tree ? "." : "-");
  return status;
}

std::shared_ptr<const HashFunction> Options::function() const {
  Parameters chosen = parameters();
  if (length) chosen.length = *length;
  if (domain) {
    const std::optional<uint64_t> value = parse_unsigned(*domain, 16);
    if (!value || *value > 0xFF) throw UsageError("--domain takes a byte in hex, from 01 to 7F");
    chosen.domain = *value;
  }
  if (chosen.algorithm == kKoala && !key_file)
    throw UsageError("Koala needs --key-file: it is keyed, and no collision-resistant hash");
  if (chosen.algorithm == kKoala && (!client.servers.empty() || engine.backend == Backend::kGpu)) {
    throw UsageError("Koala runs only on this process's CPU, since the key never leaves it");
  }
  if (chosen.algorithm == kKoala && tree)
    throw UsageError("--tree needs a collision-resistant hash, which Koala is not");
  if (chosen.algorithm == kKoala && tensors) throw UsageError("tensors are not hashed with Koala");
  if (chosen.algorithm == kKoala && !view().is_whole_file()) throw UsageError("Koala takes no --image and no --range");
  if ((write_map || base_map) && !chosen.algorithm.is_tree())
    throw UsageError("only KT128, KT256 and M14 have leaves to map");
  try {
    return std::make_shared<const HashFunction>(chosen, key_file ? std::make_shared<const Key>(*key_file) : nullptr);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidArgument) throw;
    throw UsageError(error.what());
  }
}

ImageView Options::view() const {
  return {image == "qcow2" ? ImageFormat::kQcow2 : ImageFormat::kRaw, allowed_backing,
          range && !check_map ? std::optional(byte_range()) : std::nullopt};
}

ByteRange Options::byte_range() const {
  if (!range) return {0, UINT64_MAX};
  const size_t colon = range->find(':');
  std::string offset = range->substr(0, colon), length = colon == std::string::npos ? "" : range->substr(colon + 1);
  if (!size_in_bytes(0)(offset).empty() || !size_in_bytes(1)(length).empty()) {
    throw UsageError("--range takes OFFSET:LENGTH in bytes, such as 4G:64M, with a length over 0");
  }
  return {std::stoull(offset), std::stoull(length)};
}

}  // namespace hopsum::cli
