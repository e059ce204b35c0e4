// What hopsum-dedup prints. Results go to standard output, and totals to standard error when a program reads those.
#pragma once

#include "dedup/estimate.h"
#include "dedup/index_update.h"
#include "dedup/lines.h"
#include "dedup/options.h"

namespace hopsum::cli {

void note_skipped(Console& console, const dedup::Scan& scanned);
void print_sets(const DedupOptions& options, Console& console, const std::vector<dedup::DuplicateSet>& sets);
void print_lines(const DedupOptions& options, Console& console, const dedup::Scan& scanned,
                 const dedup::RepeatedLines& repeated);
void print_savings(const DedupOptions& options, Console& console, const std::vector<dedup::Savings>& all);
void print_piece(Console& console, dedup::Method method, const std::string& path, uint64_t offset, uint64_t length,
                 ByteView digest);
void print_counts(const DedupOptions& options, Console& console, const dedup::UpdateCounts& counts);

}  // namespace hopsum::cli
