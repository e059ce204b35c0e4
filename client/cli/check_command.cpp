#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <filesystem>

#include "cli/commands.h"
#include "cli/report.h"
#include "common/progress.h"
#include "dataset/file_queue.h"
#include "hopsum/hopmac.h"
#include "support/output_file.h"
#include "support/text.h"

namespace hopsum::cli {
namespace {

struct Tally {
  uint64_t ok = 0, mismatched = 0, unreadable = 0, malformed = 0;
};

// Spaces that an editor left at the end of a line must not let --ignore-missing pass over the file.
std::optional<std::string> spacing_hint(const std::string& name) {
  const std::string trimmed(absl::StripAsciiWhitespace(name));
  if (trimmed == name || !FileId::of(trimmed)) return std::nullopt;
  return "no such file, but there is one without the spaces around this name";
}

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
  if (tally.mismatched == 0) console.fail(list + ": no file was verified");
  if (tally.mismatched + tally.malformed > 0 && !options.status) {
    console.note(list +
                 ": every line failed, so the list may be for another function (see -a, --custom and --key-file)");
  }
}

void check_manifest(const Options& options, Console& console, const std::string& list, CheckPolicy& policy,
                    Engine& engine) {
  Tally tally;
  FileQueue queue(engine, {.caching = options.caching(), .before_waiting = [&] { console.flush(); }});
  const auto judge = [&](const std::string& name, const Bytes& expected, const FileOutcome& outcome) {
    if (!outcome.error) {
      const bool ok = equal_in_constant_time(outcome.output.first(expected.size()), expected);
      ++(ok ? tally.ok : tally.mismatched);
      print_verdict(options, console, name, ok ? Verdict::kOk : Verdict::kMismatch);
      return;
    }
    const bool missing = outcome.error->kind() == ErrorKind::kNotFound;
    const std::optional<std::string> hint = missing ? spacing_hint(name) : std::nullopt;
    if (missing && options.ignore_missing && !hint) return;
    ++tally.unreadable;
    print_verdict(options, console, name, Verdict::kUnreadable, hint.value_or(outcome.error->what()));
  };
  const auto add = [&](ManifestLine line) {
    if (line.name == "-" && list == "-")
      throw Error(ErrorKind::kInvalidArgument, "it names standard input, which is the list itself");
    std::shared_ptr<const HashFunction> function = policy.function_for(line.tag, line.digest.size());
    queue.add({std::move(line.name), false, std::move(function),
               [&judge, expected = std::move(line.digest)](const std::string& name, FileOutcome& outcome) {
                 judge(name, expected, outcome);
               }});
  };
  read_manifest(list, options.zero, add, [&](const std::string& why) {
    ++tally.malformed;
    queue.then([&console, why] { console.fail(why); });
  });
  queue.finish();
  summarize(options, console, list, tally);
}

}  // namespace

void check_manifests(const Options& options, Console& console) {
  CheckPolicy policy = check_policy(options, options.function());
  Engine& engine = Session::open(options, console);
  const Progress progress(console, engine.runtime().progress,
                          [&](const std::atomic<bool>& stop) { return measure_listed(options, stop); });
  for (const std::string& list : options.inputs) {
    try {
      check_manifest(options, console, list, policy, engine);
    } catch (const Error& error) {
      console.fail(error.what());
    }
  }
}

Expectation Expectation::of(const Options& options) {
  const std::optional<Bytes> digest = from_hex(absl::StripAsciiWhitespace(*options.expect));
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
