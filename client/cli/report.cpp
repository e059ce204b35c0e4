#include "cli/report.h"

#include <fmt/format.h>

#include "common/json.h"

namespace hopsum::cli {

Report::Report(const Options& options, Console& console, Style style)
    : ConsoleListener(console), options_(options), style_(style) {
  format_.for_terminal = console.prints_to_terminal();
}

void Report::on_failure(const std::string& name, const Error& error) {
  ConsoleListener::on_failure(name, error);
  if (name.empty() || !options_.json || options_.status) return;
  Json object = json_named(name);
  object["error"] = with_advice(error);
  print_json(console_, object);
}

void Report::on_skipped(const std::string& path, const std::string& what) {
  if (!options_.quiet) ConsoleListener::on_skipped(path, what);
}

void Report::on_note(const std::string& message, std::string_view remedy) {
  if (!options_.status) ConsoleListener::on_note(message, remedy);
}

void Report::on_copy(const std::string& original, const std::string& copy) {
  if (!options_.quiet) on_note(copy + " is taken for a copy of " + original, {});
}

void Report::print_digest(const FileDigest& digest, std::span<const std::pair<const char*, uint64_t>> counts) {
  format_line(format_, digest, [this](std::string_view text) { console_.print(text); }, counts);
}

void Report::on_finding(const Finding& finding) {
  const bool is_malformed = finding.status == Status::kMalformed;
  if (finding.error) ConsoleListener::on_failure(is_malformed ? "" : finding.name, *finding.error);
  if (is_malformed || options_.status) return;
  style_ == Style::kDigests || style_ == Style::kVerdicts ? print_verdict(finding) : print_difference(finding);
}

void Report::print_verdict(const Finding& finding) {
  const bool is_ok = finding.status == Status::kUnchanged;
  if (is_ok && options_.quiet) return;
  const bool is_unreadable = finding.error && finding.status != Status::kNew;
  if (options_.json) {
    Json object = json_named(finding.name);
    object["status"] = is_ok ? "ok" : is_unreadable ? "unreadable" : "failed";
    if (finding.error) object["error"] = with_advice(*finding.error);
    return print_json(console_, object);
  }
  const std::string shown = console_.shown(finding.name);
  const char* verdict = is_ok ? "OK" : is_unreadable ? "FAILED open or read" : "FAILED";
  console_.print(fmt::format("{}{}: {}\n", shown == finding.name ? "" : "\\", shown, verdict));
}

void Report::print_difference(const Finding& finding) {
  const bool is_same = finding.status == Status::kUnchanged || finding.status == Status::kTrusted;
  const bool is_refused = finding.status == Status::kDamaged || finding.status == Status::kUnexplained;
  // What could not be read has been reported as a failure.
  if (finding.status == Status::kUnreadable || (style_ == Style::kUpdate && options_.quiet && !is_refused)) return;
  const bool has_moved = !finding.old_name.empty();
  if (options_.json) {
    Json object = json_named(finding.name);
    object["status"] = name_of(finding.status);
    if (has_moved) put_name(object, "from", finding.old_name);
    print_json(console_, object);
  } else if (!is_same) {
    console_.print(fmt::format(
        "{}: {}{}\n", finding.status == Status::kUnexplained ? "differs, cause unknown" : name_of(finding.status),
        has_moved ? console_.shown(finding.old_name) + " -> " : "", console_.shown(finding.name)));
  }
}

void Report::finish(const Totals& totals) {
  using enum Status;
  if (!totals.ok) console_.fail();
  const auto warn = [&](uint64_t count, const char* one, const char* many) {
    if (count > 0) on_note(fmt::format("WARNING: {} {}", count, count == 1 ? one : many), {});
  };
  const auto if_any = [&](Status status, const char* words) {
    return totals.count(status) > 0 ? fmt::format(", {} {}", totals.count(status), words) : "";
  };
  if (style_ == Style::kVerdicts) {
    warn(totals.count(kMalformed), "line is improperly formatted", "lines are improperly formatted");
    warn(totals.count(kMissing) + totals.count(kUnreadable), "listed file could not be read",
         "listed files could not be read");
    warn(totals.count(kChanged), "computed checksum did NOT match", "computed checksums did NOT match");
  } else if (style_ == Style::kDifferences && !options_.quiet && totals.count(kMalformed) == 0) {
    on_note(fmt::format("{} unchanged, {} changed, {} missing, {} new, {} moved{}", totals.count(kUnchanged),
                        totals.count(kChanged), totals.count(kMissing), totals.count(kNew), totals.count(kMoved),
                        if_any(kUnreadable, "unreadable")),
            {});
  } else if (style_ == Style::kUpdate && !options_.quiet) {
    on_note(fmt::format("{} trusted and not read, {} read and unchanged, {} changed, {} new, {} dropped{}",
                        totals.count(kTrusted), totals.count(kUnchanged), totals.count(kChanged), totals.count(kNew),
                        totals.count(kDropped),
                        if_any(kKept, "kept unread") + if_any(kDamaged, "damaged") +
                            if_any(kUnexplained, "different for no known cause")),
            {});
  }
  print_store_totals(totals);
  print_functions(totals);
}

void Report::print_store_totals(const Totals& totals) {
  if (options_.quiet || totals.judged_by_store + totals.downloaded == 0) return;
  on_note(fmt::format("{} {} judged by a stored checksum, {} read{}", totals.judged_by_store,
                      totals.judged_by_store == 1 ? "object" : "objects", totals.downloaded,
                      totals.judged_by_store > 0 ? "; a stored checksum proves the upload, and not what the store "
                                                   "holds today, so give --download to read them all"
                                                 : ""),
          {});
}

// The default, and a function that was asked for, go without saying.
void Report::print_functions(const Totals& totals) {
  std::string used;
  for (const Algorithm& algorithm : totals.functions) (used += used.empty() ? "" : " and ") += algorithm.tag;
  if (!options_.quiet && options_.algorithms.empty() && !used.empty() && used != kKt128.tag)
    on_note("checked with " + used, {});
  for (const Algorithm& algorithm : totals.functions) {
    if (options_.engine.backend == Backend::kGpu && !algorithm.runs_on_gpus())
      on_note(fmt::format("{} runs only on the CPU, so no GPU was used for it", algorithm.tag), {});
  }
  if (totals.weakly_proved == 0) return;
  on_note(fmt::format("{} proved only by {}MD5 or SHA-1, which show accidental damage but not forgery",
                      totals.weakly_proved == 1 ? "1 file was" : fmt::format("{} files were", totals.weakly_proved),
                      totals.judged_by_store > 0 ? "a CRC, " : ""),
          {});
}

}  // namespace hopsum::cli
