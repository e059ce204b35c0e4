#include "cli/modes.h"

#include <sys/stat.h>

#include <algorithm>

#include "cli/commands.h"
#include "support/ascii.h"
#include "support/command_line.h"

namespace hopsum::cli {
namespace {

using Files = Mode::Files;

// Options that come together.
constexpr std::string_view kAlgorithm = "--algorithm --custom --custom-file";
constexpr std::string_view kFunction = "--algorithm --custom --custom-file --domain --length --key-file";
constexpr std::string_view kDaemon = "--server --token-file --tls-ca --tls-cert --tls-key --patience";
constexpr std::string_view kReading =
    "--direct --progress --no-mmap --backend --num-threads --verify-share --on-server --server-dir --streams --rate "
    "--server --token-file --tls-ca --tls-cert --tls-key --patience --allow-url --no-sign-request";
constexpr std::string_view kWalking = "--recursive --include --exclude --dereference --no-dereference";
constexpr std::string_view kImage = "--image --allow-backing --range";
constexpr std::string_view kLines = "--no-names --tag --json --zero --binary";
constexpr std::string_view kVerdict = "--json --quiet --status";
constexpr std::string_view kVerdictOnLists = "--json --quiet --status --zero --warn";

// Stand for what is not an option by itself.
constexpr std::string_view kSeveral = "several-functions", kMaps = "MAP", kLists = "LIST";

constexpr Mode kModes[] = {
    {"--devices", {"--json --backend --num-threads", kDaemon}, Files::kNone, list_devices},
    {"--self-test", {"--json --backend"}, Files::kNone, run_self_test},
    {"--compare MAP", {kVerdict}, Files::kTwo, run_compare_maps},
    {"--compare LIST", {kVerdictOnLists, "--algorithm --length --include --exclude"}, Files::kTwo, run_compare},
    {"--compare",
     {kFunction, kReading, kVerdictOnLists, "--include --exclude --dereference --no-dereference --download"},
     Files::kTwo,
     run_compare},
    {"--scrub",
     {kFunction, kReading, kVerdictOnLists, "--scrub-state --for --share"},
     Files::kOne,
     run_scrub,
     "--check"},
    {"--tensors --audit", {kFunction, kReading, kVerdictOnLists}, Files::kOne, run_check_tensors, "--check"},
    {"--tensors --check", {kFunction, kReading, kVerdictOnLists}, Files::kAny, run_check_tensors},
    {"--tensors", {kFunction, kReading, kLines, "--output --force"}, Files::kAny, run_hash_tensors},
    {"--audit",
     {kFunction, kReading, kVerdictOnLists, "--include --exclude --dereference --no-dereference"},
     Files::kOne,
     run_audit,
     "--check"},
    {"--check --output", {kAlgorithm, kReading, kVerdictOnLists, "--force --tag --binary"}, Files::kAny, run_check},
    {"--check", {kFunction, kReading, kVerdictOnLists, kImage, "--ignore-missing"}, Files::kAny, run_check},
    {"--update",
     {kFunction, kReading, kWalking, "--tag --zero --binary --json --quiet --force --resume --drop-absent --accept"},
     Files::kAny,
     run_update,
     "--recursive --output"},
    {"--check-map --expect", {kFunction, kReading, kImage, kVerdict}, Files::kOne, run_check_map},
    {"--check-map", {kAlgorithm, kReading, kImage, kVerdict}, Files::kOne, run_check_map},
    {"--base-map --expect",
     {kFunction, kReading, kVerdict, "--image --allow-backing --changed --write-map --force"},
     Files::kOne,
     run_update_map},
    {"--base-map",
     {kFunction, kReading, kLines, "--raw --quiet --image --allow-backing --changed --write-map --force"},
     Files::kOne,
     run_update_map},
    {"--write-map", {kFunction, kReading, kImage, kLines, "--raw --force --resume"}, Files::kOne, run_write_map},
    {"--tree --expect", {kFunction, kReading, kWalking, kVerdict}, Files::kOne, run_hash_trees},
    {"--tree", {kFunction, kReading, kWalking, kLines, "--raw --output --force"}, Files::kAny, run_hash_trees},
    {"--expect", {kFunction, kReading, kImage, kVerdict}, Files::kOne, run_hash_files},
    {"--raw", {kFunction, kReading, kImage, "--output --force"}, Files::kOne, run_hash_files},
    {"--recursive",
     {kFunction, kReading, kWalking, kLines, "--files-from --output --force --resume several-functions"},
     Files::kAny,
     run_hash_files},
    {"",
     {kFunction, kReading, kImage, kLines, "--files-from --output --force several-functions"},
     Files::kAny,
     run_hash_files},
};

// In any mode, the first has an effect only together with one of the second.
constexpr std::pair<std::string_view, std::string_view> kCompanions[] = {{"--force", "--output --write-map"},
                                                                         {"--resume", "--output --write-map"}};

std::vector<std::string_view> names_in(std::string_view list) { return split_words(list, " "); }

bool is_local_list(const std::string& name) {
  struct stat status{};
  return name == "-" || (stat(name.c_str(), &status) == 0 && !S_ISDIR(status.st_mode));
}

}  // namespace

bool Mode::takes_option(std::string_view option) const {
  const auto has_it = [&](std::string_view list) { return std::ranges::count(names_in(list), option) > 0; };
  return has_it(chosen_by) || has_it(needs) || std::ranges::any_of(takes, has_it);
}

const Mode& choose_mode(const CLI::App& app, const Options& options) {
  std::vector<std::string> given;
  for (const CLI::Option* option : app.parse_order()) {
    if (!option->get_lnames().empty() && (given.empty() || given.back() != "--" + option->get_lnames()[0]))
      given.push_back("--" + option->get_lnames()[0]);
  }
  if (options.algorithms.size() > 1) given.emplace_back(kSeveral);
  const auto is_given = [&](std::string_view name) {
    if (name == kLists) return options.inputs.size() == 2 && std::ranges::all_of(options.inputs, is_local_list);
    return name == kMaps ? std::ranges::any_of(options.inputs, is_leaf_map) : std::ranges::count(given, name) > 0;
  };
  const Mode& mode = *std::ranges::find_if(
      kModes, [&](const Mode& each) { return std::ranges::all_of(names_in(each.chosen_by), is_given); });

  const std::string name = mode.chosen_by.empty() ? "hashing files" : std::string(mode.chosen_by);
  const auto refuse = [](const std::string& why) { throw CLI::ValidationError(why); };
  for (const std::string& option : given) {
    if (!mode.takes_option(option))
      refuse(name + " does not take " +
             (option == kSeveral ? "several functions" : all_names_of(*app.get_option(option))));
  }
  for (const std::string_view needed : names_in(mode.needs)) {
    if (!is_given(needed)) refuse(name + " needs " + std::string(needed));
  }
  for (const auto& [option, companions] : kCompanions) {
    if (is_given(option) && std::ranges::none_of(names_in(companions), is_given))
      refuse(std::string(option) + " needs " + CLI::detail::join(names_in(companions), " or "));
  }
  const size_t count = options.inputs.size();
  if (mode.files == Files::kNone && count > 0) refuse(name + " takes no FILE");
  if ((mode.files == Files::kOne || options.raw) && count > 1) refuse(name + " takes one FILE");
  if (mode.files == Files::kTwo && count != 2) refuse(name + " takes two FILEs");
  return mode;
}

}  // namespace hopsum::cli
