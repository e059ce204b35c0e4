#include "cli/options.h"

#include <algorithm>

#include "cli/modes.h"
#include "support/ascii.h"
#include "support/command_line.h"
#include "support/text.h"

namespace hopsum::cli {
namespace {

constexpr const char* kIntroduction = R"(Prints or checks KangarooTwelve, MD5 and SHA digests, on all cores and GPUs.

  hopsum -c SHA256SUMS                      check a download, whatever its function
  hopsum FILE...                            print the digest of each file
  hopsum -r data -o data.k12                write a manifest of a folder
  hopsum -r data -o data.k12 --update       bring it up to date
  hopsum -c data.k12                        check the files that it lists
  hopsum -c data.k12 --audit data           also find what is new or has moved
  hopsum -c data.k12 --scrub --for 2h       check those that were checked longest ago
  hopsum --compare data s3://bucket/data/   compare two folders, prefixes or manifests
  hopsum -r data -a md5,sha256,kt128        several functions from one read
  hopsum --tree data                        print one digest for a folder
  hopsum disk.img --write-map disk.map      save a map of a large file
  hopsum disk.img --check-map disk.map      find where it is damaged
  hopsum --tensors model/                   print the digest of each tensor
  hopsum --server HOST:PORT FILE            hash on a daemon)";

// Takes a number such as 2 or 1.5 off the start of `text`.
std::optional<double> take_number(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  double number = 0;
  text.remove_prefix(digits.size());
  // std::from_chars would have every run load the maths library.
  return CLI::detail::lexical_cast(std::string(digits), number) ? std::optional(number) : std::nullopt;
}

std::chrono::duration<double> parse_time(const std::string& text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"s", 1}, {"min", 60}, {"m", 60}, {"h", 3600}, {"d", 86400}};
  double seconds = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const bool is_first = rest.size() == text.size();
    const std::optional<double> number = take_number(rest);
    if (number && is_first && rest.empty()) return std::chrono::duration<double>(*number);
    const auto* unit = std::ranges::find_if(kUnits, [&](const auto& each) { return take_prefix(rest, each.first); });
    if (!number || unit == std::end(kUnits))
      throw CLI::ValidationError("--for", "'" + text + "' is not a time such as 90s, 45m, 2h or 1h30m");
    seconds += *number * unit->second;
  }
  return std::chrono::duration<double>(seconds);
}

double parse_percent(const std::string& text) {
  std::string_view rest = text;
  const std::optional<double> number = take_number(rest);
  if (!number || (!rest.empty() && rest != "%"))
    throw CLI::ValidationError("--share", "'" + text + "' is not a percentage such as 5 or 2.5%");
  return *number;
}

void add_options(CLI::App& app, Options& options) {
  const char* group = "";
  const auto mode = [&](const char* name, const char* help) { app.add_flag(name)->description(help)->group(group); };
  const auto flag = [&](const char* name, auto& value, const char* help) {
    return app.add_flag(name, value, help)->group(group);
  };
  const auto option = [&](const char* name, auto& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type)->group(group);
  };
  add_names(app, "FILE", options.inputs, "With none, or with -, standard input");

  group = "Printing digests and writing manifests";
  flag("-r,--recursive", options.recursive, "Hash the files under each folder");
  mode("--tree", "Print one digest for each folder");
  mode("--tensors", "Take each FILE as a safetensors file, index or folder, with a line for each tensor");
  option("--files-from", options.files_from, "FILE", "Take names from this file, one a line; - is standard input");
  option("-o,--output", options.output, "FILE", "Write to this file, which appears whole or not at all");
  flag("--force", options.force, "Let -o or --write-map replace an existing file");
  flag("--resume", options.resume, "Go on with a killed --write-map or -r -o");

  group = "Updating a manifest";
  mode("--update", "With -r -o: read only the files that are new or modified, and drop deleted ones");
  option("--accept", options.accepted, "NAME",
         "Take this file, or those in this folder, though reported as damaged; may be repeated")
      ->allow_extra_args(false);
  flag("--drop-absent", options.drop_absent, "Drop entries even if their drive seems not to be mounted");

  group = "Checking";
  mode("-c,--check",
       "Check the files that each FILE lists, or a BagIt bag or a Hugging Face cache; with -o, also write a KT128 "
       "manifest");
  option("--audit", options.audit, "DIR", "With -c: hold the list against all of DIR");
  option("--expect", options.expect, "HEX", "Check one input against this digest, which may be written as sha256:HEX");
  mode("--compare", "Compare two copies, each a folder, a bucket's prefix or a manifest; or two leaf maps");
  flag("--download", options.download, "With --compare: read a bucket's objects, and trust none of its checksums");
  flag("--quiet", options.quiet, "Print nothing for what is OK");
  flag("--status", options.status, "Print no results; the exit status tells");
  flag("--ignore-missing", options.ignore_missing, "Pass over listed files that do not exist");
  mode("-w,--warn,--strict", "Accepted for coreutils' sake: a malformed line always fails");

  group = "Checking a little at a time";
  mode("--scrub", "With -c: start with the files that were verified longest ago, and record when each passes");
  app.add_option_function<std::string>(
         "--for", [&options](const std::string& text) { options.scrub_time = parse_time(text); },
         "End the scrub after this long, such as 45m or 2h")
      ->type_name("TIME")
      ->group(group);
  app.add_option_function<std::string>(
         "--share", [&options](const std::string& text) { options.scrub_share = parse_percent(text); },
         "End it after this share of the bytes")
      ->type_name("PERCENT")
      ->group(group);
  option("--scrub-state", options.scrub_state, "FILE", "Keep the record here, instead of beside the manifest");

  group = "Disk images and their maps";
  option("--image", options.image, "FORMAT",
         "raw or qcow2: hash the disk that the guest sees, unless QEMU is writing to it");
  option("--allow-backing", options.allowed_backing, "PATH",
         "Read this backing file, or those in this folder, though outside the image's; may be repeated")
      ->allow_extra_args(false);
  option("--range", options.range, "OFFSET:LENGTH",
         "Hash these bytes as the message; with --check-map, check only them");
  option("--write-map", options.write_map, "FILE", "Also save a map, which can later locate damage");
  option("--check-map", options.check_map, "FILE", "List the byte ranges that differ from this map");
  option("--base-map", options.base_map, "FILE", "Take what has not changed from this map, on trust");
  option("--changed", options.changed, "FILE",
         "With --base-map: OFFSET LENGTH lines, or nbdinfo's dirty bitmap; a qcow2 overlay needs none");

  options.add_filter_options(app);

  group = "The form of the output";
  auto* json = flag("--json", options.json, "Print one JSON object a line");
  auto* tag = flag("--tag", options.tag, "Print TAG (NAME) = HEX");
  auto* no_names = flag("--no-names", options.no_names, "Print only the digests")->excludes(json, tag);
  auto* raw = flag("--raw", options.raw, "Write one input's digest as bytes")->excludes(json, tag, no_names);
  flag("-z,--zero", options.zero, "Lines and lists end in a zero byte, and names are not escaped")->excludes(raw);
  flag("-b,--binary,!-t,!--text", options.binary,
       "Mark names with * as coreutils does, or do not; the digest is the same")
      ->excludes(raw, no_names);
  flag("--progress,!--no-progress", options.progress,
       "Report progress though standard error is no terminal, a line every 3 s; or never");

  group = "Function";
  options.add_function_options(app);
  option("-l,--length", options.length, "BYTES", "The length of the output")->transform(size_in_bytes(1));
  option("--domain", options.domain, "HEX", "TurboSHAKE's domain byte, 01 to 7F (default 1F)");
  option("--key-file", options.key_file, "FILE", "Compute HopMAC, or Koala, with this file's exact bytes as the key");

  group = "Where the hashing is done";
  options.add_route_options(app);
  mode("--devices", "List the CPU and the GPUs, or say why there is none");
  mode("--self-test", "Run the known-answer tests on every back end");

  group = "How files are read";
  flag("--direct", options.direct, "Bypass the page cache");
  mode("--no-mmap", "Accepted for k12sum's sake: files are never mapped");
}

// What the table of modes cannot say, since it depends on the options' values or on a third option.
void check_values(const CLI::App& app, const Options& options) {
  const auto refuse_if = [](bool is_wrong, const char* why) {
    if (is_wrong) throw CLI::ValidationError(why);
  };
  const bool reads_lists = app.count("--check") + app.count("--compare") > 0, updates = app.count("--update") > 0;
  const bool shapes_lines = options.tag || app.count("--binary") > 0;
  refuse_if(options.json && !reads_lists && !updates && (shapes_lines || (options.zero && !options.files_from)),
            "--json excludes --tag, --binary and --zero");
  refuse_if(!options.allowed_backing.empty() && options.image != "qcow2", "--allow-backing needs --image qcow2");
  refuse_if(options.base_map && !options.changed && options.image != "qcow2",
            "--base-map needs --changed, or --image qcow2 and an overlay");
  refuse_if(options.write_map == "-", "--write-map needs a file");
  refuse_if(options.output == "-" && (updates || reads_lists || options.resume || options.force),
            "-o needs a file here");
  refuse_if(options.on_server && !reads_lists && std::ranges::count(options.inputs, "-") > 0,
            "--on-server needs a FILE, since the daemon cannot read this process's standard input");
  refuse_if(options.is_koala() && !options.client.servers.empty(),
            "Koala runs only on this process's CPU, since the key never leaves it");
  for (const Algorithm& algorithm : options.algorithms) {
    if (options.engine.backend == Backend::kGpu && !algorithm.runs_on_gpus())
      throw CLI::ValidationError(
          "--backend gpu", std::string(algorithm.tag) + " runs only on the CPU, since each file is one serial message");
  }
  refuse_if(options.algorithms.size() > 1 && app.count("--binary") > 0,
            "several functions give tagged lines, which --binary does not mark");
}

}  // namespace

std::optional<int> read_options(int argc, char** argv, Options& options) {
  CLI::App app(kIntroduction, "hopsum");
  app.footer("Exit status: 0 all well, 1 a mismatch or a failure, 2 wrong usage.");
  add_options(app, options);
  app.callback([&] {
    options.take_function_of_expected();
    options.mode = &choose_mode(app, options);
    if (options.inputs.empty() && !options.files_from)
      options.inputs.emplace_back(options.recursive || app.count("--tree") > 0 ? "." : "-");
    check_values(app, options);
    options.settle_route(app, options.is_koala() || !options.mode->takes_option("--server"));
  });
  return parse_command_line(app, argc, argv);
}

FunctionChoice Options::keyed_function() const {
  FunctionChoice choice = function();
  if (algorithms.size() > 1) choice.algorithm = algorithms[0];
  choice.length = length;
  if (domain) {
    const std::optional<uint64_t> value = parse_unsigned(*domain, 16);
    if (!value || *value > 0xFF) throw RequestError("--domain takes a byte in hex, from 01 to 7F");
    choice.domain = *value;
  }
  if (key_file) choice.key = read_key(*key_file);
  return choice;
}

void Options::take_function_of_expected() {
  const size_t colon = expect ? expect->find(':') : std::string::npos;
  if (colon == std::string::npos) return;
  const Algorithm* named = find_algorithm(trim(expect->substr(0, colon)));
  if (named == nullptr) throw CLI::ValidationError("--expect", "hopsum does not compute " + expect->substr(0, colon));
  if (!algorithms.empty() && algorithms != std::vector{*named})
    throw CLI::ValidationError("--expect", "it names another function than -a");
  algorithms = {*named};
  expect->erase(0, colon + 1);
}

std::optional<Bytes> Options::expected() const {
  if (!expect) return std::nullopt;
  std::optional<Bytes> digest = from_hex(trim(*expect));
  if (!digest || digest->empty()) throw RequestError("--expect takes an even number of hex digits");
  return digest;
}

ImageView Options::view() const {
  return {image ? std::optional(image_format_named(*image)) : std::nullopt, allowed_backing,
          range && !check_map ? std::optional(byte_range()) : std::nullopt};
}

ByteRange Options::byte_range() const {
  if (!range) return {0, UINT64_MAX};
  const size_t colon = range->find(':');
  std::string offset = range->substr(0, colon), length = colon == std::string::npos ? "" : range->substr(colon + 1);
  if (!size_in_bytes(0)(offset).empty() || !size_in_bytes(1)(length).empty())
    throw RequestError("--range takes OFFSET:LENGTH in bytes, such as 4G:64M, with a length over 0");
  return {std::stoull(offset), std::stoull(length)};
}

std::optional<Output> Options::output_to(const std::optional<std::string>& path) const {
  if (!path || *path == "-") return std::nullopt;
  Output asked{*path, force, resume, files_to_read()};
  if (key_file) asked.never_over.push_back(*key_file);
  return asked;
}

LineFormat Options::line_format(bool has_report) const {
  using enum LineFormat::Form;
  const bool is_tagged = tag || (algorithms.size() > 1 && !no_names);
  return {json && !has_report ? kJson
          : raw               ? kRaw
          : is_tagged         ? kTagged
          : no_names          ? kDigestOnly
                              : kPlain,
          binary, zero};
}

}  // namespace hopsum::cli
