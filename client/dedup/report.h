// What hopsum-dedup prints. Results go to standard output, and totals to standard error when a program reads those.
#pragma once

#include <unordered_map>

#include "dedup/chunks/estimate.h"
#include "dedup/corpus/lines.h"
#include "dedup/files/reclaim.h"
#include "dedup/index/index_update.h"
#include "dedup/options.h"

namespace hopsum::cli {

void note_skipped(Console& console, const dedup::Scan& scanned);
void print_sets(const DedupOptions& options, Console& console, const std::vector<dedup::DuplicateSet>& sets);

// How many places of each group `print_lines` shows.
uint64_t shown_places(const DedupOptions& options);
void print_lines(const DedupOptions& options, Console& console, dedup::RepeatedLines& repeated);

// Spells places as members of JSON objects. There may be millions, so each name is escaped only once.
class PlaceSpeller {
 public:
  explicit PlaceSpeller(bool only_ascii) : only_ascii_(only_ascii) {}
  void append(const dedup::RepeatedLines::Place& place, std::string& into);

 private:
  bool only_ascii_;
  std::unordered_map<const std::string*, std::string> names_;
};

void print_reclaimed(const DedupOptions& options, Console& console, const dedup::Reclaimed& reclaimed);
void print_reclaimed_total(const DedupOptions& options, Console& console, uint64_t files, uint64_t bytes);
void print_savings(const DedupOptions& options, Console& console, const std::vector<dedup::Savings>& all);
void print_piece(Console& console, dedup::Method method, const std::string& path, uint64_t offset, uint64_t length,
                 ByteView digest);
void print_counts(const DedupOptions& options, Console& console, const dedup::UpdateCounts& counts);

}  // namespace hopsum::cli
