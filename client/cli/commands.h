// Each of these turns the options into a request, runs one job, and prints what it found.
#pragma once

#include "cli/options.h"

namespace hopsum::cli {

void run_hash_files(const Options& options, Console& console);
void run_hash_trees(const Options& options, Console& console);
void run_hash_tensors(const Options& options, Console& console);
void run_update(const Options& options, Console& console);
void run_check(const Options& options, Console& console);
void run_scrub(const Options& options, Console& console);
void run_check_tensors(const Options& options, Console& console);
void run_audit(const Options& options, Console& console);
void run_compare(const Options& options, Console& console);

void run_write_map(const Options& options, Console& console);
void run_update_map(const Options& options, Console& console);
void run_check_map(const Options& options, Console& console);
void run_compare_maps(const Options& options, Console& console);

void list_devices(const Options& options, Console& console);
void run_self_test(const Options& options, Console& console);

}  // namespace hopsum::cli
