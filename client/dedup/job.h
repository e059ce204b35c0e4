// What hopsum-dedup's commands have in common.
#pragma once

#include "dedup/digest_set.h"
#include "dedup/options.h"
#include "dedup/scan.h"
#include "storage/progress_scope.h"
#include "support/output_file.h"

namespace hopsum::cli {

dedup::Context make_context(const DedupOptions& options, Console& console, const Parameters& parameters);
uint64_t total_of(uint64_t bytes);

// Of the paths given, and of the data among --against. "-" is left to the caller.
dedup::Comparison scan(const DedupOptions& options, Console& console, const dedup::Context& context);

// The sets among --against. Throws if one is of another kind.
std::vector<std::string> digest_sets(const DedupOptions& options, const dedup::DigestKind& kind);

// Throws if the name of any output is taken.
void require_new_outputs(const DedupOptions& options);

// No more open than any of `inputs`. Null without a path.
std::unique_ptr<OutputFile> new_output(const std::optional<std::string>& path,
                                       std::span<const dedup::ScannedFile> inputs);

void find_lines(const DedupOptions& options, Console& console);

}  // namespace hopsum::cli
