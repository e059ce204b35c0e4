#include "cli/commands.h"
#include "cli/report.h"
#include "common/json.h"
#include "hopsum/scrub.h"

namespace hopsum::cli {

void run_scrub(const Options& options, Console& console) {
  const ScrubRequest request{options.inputs[0],   options.scrub_state, options.scrub_time,
                             options.scrub_share, options.zero,        options.keyed_function()};
  Report report(options, console, Report::Style::kVerdicts);
  const ScrubTotals totals = scrub_manifest(options.open_session(console), request, report);
  report.finish(totals);
  if (options.status) return;
  if (!options.json) return console.print(totals.summary() + '\n');
  print_json(console, {{"scrub", totals.is_complete ? "full" : "partial"},
                       {"listed", totals.listed},
                       {"checked", totals.checked},
                       {"bytes", totals.bytes},
                       {"failed", totals.failed},
                       {"never_checked", totals.never_checked},
                       {"oldest_check_seconds", totals.oldest_age ? Json(totals.oldest_age->count()) : Json()}});
  report.on_note(totals.summary(), {});
}

}  // namespace hopsum::cli
