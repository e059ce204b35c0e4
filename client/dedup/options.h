#pragma once

#include "common/shared_options.h"
#include "hopsum/dedup.h"

namespace hopsum::cli {

struct DedupOptions : SharedOptions {
  void (*run)(const DedupOptions&, Console&) = nullptr;  // the mode's command

  std::vector<std::string> paths, indexes, against;
  Filter against_filter;
  std::optional<std::string> save_digests;
  RepeatsRequest repeats{};    // as far as only lines and records need it
  EstimateRequest estimate{};  // the same for an estimate
  bool json = false, fdupes = false, empty = false, folders = false, drop_absent = false, quiet = false,
       dry_run = false;
};

// Where the program should end instead of going on, gives its exit status.
std::optional<int> read_options(int argc, char** argv, DedupOptions& options);

// Each runs one job and prints its results.
void run_find_files(const DedupOptions& options, Console& console);
void run_find_repeats(const DedupOptions& options, Console& console);
void run_estimate(const DedupOptions& options, Console& console);
void run_index(const DedupOptions& options, Console& console);
void run_reclaim(const DedupOptions& options, Console& console);

}  // namespace hopsum::cli
