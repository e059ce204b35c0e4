#include <fmt/format.h>

#include <filesystem>

#include "cli/commands.h"
#include "cli/image_queue.h"
#include "cli/report.h"
#include "common/progress.h"
#include "dataset/file_queue.h"
#include "dataset/listed_name.h"
#include "hopsum/hopmac.h"
#include "support/ascii.h"
#include "support/text.h"

namespace hopsum::cli {
namespace {

struct Tally {
  uint64_t ok = 0, mismatched = 0, unreadable = 0, malformed = 0;
  size_t digest_size = 0;
  bool names_tensors = true;
};

uint64_t measure_listed(const Options& options, const std::atomic<bool>& stop) {
  uint64_t total = 0;
  for (const std::string& list : options.inputs) {
    std::error_code unknown;
    if (list == "-" || !std::filesystem::is_regular_file(list, unknown)) return 0;
    const auto add = [&](const ManifestLine& line) {
      if (stop) std::rethrow_exception(cancellation());
      const uintmax_t size = std::filesystem::file_size(line.name, unknown);
      total += unknown ? 0 : size;
    };
    read_manifest(list, options.zero, add, [](const std::string& /*why*/) {});
  }
  return total;
}

void summarize(const Options& options, Console& console, const std::string& list, const Tally& tally) {
  const auto warn = [&](uint64_t count, const char* one, const char* many) {
    if (count > 0 && !options.status) console.fail(fmt::format("WARNING: {} {}", count, count == 1 ? one : many));
  };
  warn(tally.malformed, "line is improperly formatted", "lines are improperly formatted");
  warn(tally.unreadable, "listed file could not be read", "listed files could not be read");
  warn(tally.mismatched, "computed checksum did NOT match", "computed checksums did NOT match");
  if (tally.ok > 0) return;
  const bool may_be_tensors = tally.unreadable > 0 && tally.names_tensors;
  if (tally.mismatched == 0)
    console.fail(list + ": no file was verified" + (may_be_tensors ? "; if it lists tensors, give --tensors" : ""));
  if (tally.mismatched > 0 && !options.status)
    console.note(list + ": every line failed" + (options.sha256 ? "" : other_function_hint(tally.digest_size)));
}

// Where a name is of no file, but is another spelling of one, that file takes its place.
void try_other_spellings(ListedNames& names, FileQueue& queue, const std::shared_ptr<const HashFunction>& function,
                         std::string& name, FileOutcome& outcome) {
  try {
    if (std::optional<std::string> meant = names.find_meant(name)) {
      name = *meant == "-" ? "./-" : *meant;
      queue.add({name, Naming::kGiven, function,
                 [&](const std::string& /*name*/, FileOutcome& found) { outcome = std::move(found); }});
      queue.finish();
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kUnavailable) throw;
    outcome.error = error;
  }
}

void check_manifest(const Options& options, Console& console, const std::string& list, const ListRules& rules,
                    Session& session) {
  Tally tally;
  ListedNames names(session.storage());
  const std::unique_ptr<FileQueue> files = open_queue(options, session, {options.caching(), [&] { console.flush(); }}),
                                   respelt = open_queue(options, session, {options.caching()});
  const auto judge = [&](std::string name, const std::shared_ptr<const HashFunction>& function, const Bytes& expected,
                         FileOutcome& outcome) {
    const auto is_missing = [&] { return outcome.error && outcome.error->kind() == ErrorKind::kNotFound; };
    if (is_missing()) try_other_spellings(names, *respelt, function, name, outcome);
    if (!outcome.error) {
      const bool ok = equal_in_constant_time(outcome.output.first(expected.size()), expected);
      ++(ok ? tally.ok : tally.mismatched);
      print_verdict(options, console, name, ok ? Verdict::kOk : Verdict::kMismatch);
      if (ok && rules.on_match) rules.on_match(name, outcome.output);
    } else if (!is_missing() || !options.ignore_missing) {
      ++tally.unreadable;
      print_verdict(options, console, name, Verdict::kUnreadable, outcome.error->what());
    }
  };
  const auto add = [&](ManifestLine line) {
    if (line.name == "-" && list == "-")
      throw Error(ErrorKind::kInvalidArgument, "it names standard input, which is the list itself");
    const std::shared_ptr<const HashFunction> function = rules.function_for(line);
    tally.names_tensors = tally.names_tensors && line.name.find('#') != std::string::npos;
    tally.digest_size = line.tag.empty() ? line.digest.size() : 0;
    files->add({std::move(line.name), Naming::kGiven, function,
                [&judge, function, expected = std::move(line.digest)](const std::string& name, FileOutcome& outcome) {
                  judge(name, function, expected, outcome);
                }});
  };
  read_manifest(list, options.zero, add, [&](const std::string& why) {
    ++tally.malformed;
    files->then([&console, why] { console.fail(why); });
  });
  files->finish();
  summarize(options, console, list, tally);
}

}  // namespace

void check_manifests(const Options& options, Console& console) {
  CheckPolicy policy = check_policy(options, options.function());
  check_lists(options, console, Session::open(options, console),
              {[&](const ManifestLine& line) { return policy.function_for(line.tag, line.digest.size()); }});
}

void check_lists(const Options& options, Console& console, Session& session, const ListRules& rules) {
  const Progress progress(console, session.runtime().progress, [&](const std::atomic<bool>& stop) {
    return options.on_server || !options.view().is_whole_file() ? 0 : measure_listed(options, stop);
  });
  for (const std::string& list : options.inputs) {
    try {
      check_manifest(options, console, list, rules, session);
    } catch (const Error& error) {
      console.fail(error.what());
    }
  }
}

Expectation Expectation::of(const Options& options) {
  const std::optional<Bytes> digest = from_hex(trim(*options.expect));
  if (!digest || digest->empty()) throw UsageError("--expect takes an even number of hex digits");
  CheckPolicy policy = check_policy(options, options.function());
  try {
    return {*digest, policy.function_for("", digest->size())};
  } catch (const Error& error) {
    throw UsageError(std::string("--expect: ") + error.what());
  }
}

bool Expectation::is_met_by(const HashOutput& found) const {
  return equal_in_constant_time(found.first(digest.size()), digest);
}

}  // namespace hopsum::cli
