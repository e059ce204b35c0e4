#include "cli/commands.h"
#include "cli/report.h"

namespace hopsum::cli {
namespace {

using Style = Report::Style;

template <class Request>
void run_job(Totals (*job)(Session&, const Request&, ManifestListener&), const Request& request, Style style,
             const Options& options, Console& console) {
  Report report(options, console, style);
  report.finish(job(options.open_session(console), request, report));
}

HashRequest hash_request(const Options& options, bool walks) {
  return {
      .paths = options.inputs,
      .recursive = options.recursive,
      .manifest = options.output_to(options.output),
      .format = options.line_format(),
      .paths_from = options.files_from,
      .selection = options.selection,
      .function = options.keyed_function(),
      .caching = options.caching(),
      .view = options.view(),
      .expected = options.expected(),
      .own_file = walks ? "/proc/self/fd/1" : "",
      .more_algorithms = {options.algorithms.begin() + (options.algorithms.empty() ? 0 : 1), options.algorithms.end()}};
}

}  // namespace

void run_hash_files(const Options& options, Console& console) {
  run_job(hash_files, hash_request(options, options.recursive), Style::kDigests, options, console);
}

void run_hash_trees(const Options& options, Console& console) {
  run_job(hash_trees, hash_request(options, true), Style::kDigests, options, console);
}

void run_hash_tensors(const Options& options, Console& console) {
  if (std::ranges::count(options.inputs, "-") > 0)
    throw RequestError("--tensors needs a FILE, since a checkpoint cannot be read from standard input");
  const TensorRequest request{options.inputs, options.output_to(options.output), options.line_format(),
                              options.keyed_function(), options.caching()};
  run_job(hash_tensors, request, Style::kDigests, options, console);
}

void run_update(const Options& options, Console& console) {
  const UpdateRequest request{options.inputs,
                              *options.output_to(options.output),
                              options.line_format(true),
                              options.selection,
                              options.keyed_function(),
                              options.caching(),
                              options.drop_absent,
                              options.accepted};
  run_job(update_manifest, request, Style::kUpdate, options, console);
}

void run_check(const Options& options, Console& console) {
  const CheckRequest request{options.inputs,
                             options.ignore_missing,
                             options.zero,
                             options.keyed_function(),
                             options.caching(),
                             options.view(),
                             options.output_to(options.output),
                             options.line_format(true)};
  run_job(check_manifests, request, Style::kVerdicts, options, console);
}

void run_check_tensors(const Options& options, Console& console) {
  const CheckTensorsRequest request{options.inputs, options.audit, options.zero, options.keyed_function(),
                                    options.caching()};
  run_job(check_tensors, request, options.audit ? Style::kDifferences : Style::kVerdicts, options, console);
}

void run_audit(const Options& options, Console& console) {
  const AuditRequest request{options.inputs[0], *options.audit,           options.zero,
                             options.selection, options.keyed_function(), options.caching()};
  run_job(audit_folder, request, Style::kDifferences, options, console);
}

void run_compare(const Options& options, Console& console) {
  const CompareRequest request{options.inputs[0],        options.inputs[1], options.zero,    options.selection,
                               options.keyed_function(), options.caching(), options.download};
  run_job(compare_copies, request, Style::kDifferences, options, console);
}

}  // namespace hopsum::cli
