#pragma once

#include "cli/options.h"
#include "dataset/manifest.h"

namespace hopsum::cli {

void print_digests(const Options& options, Console& console);
void check_manifests(const Options& options, Console& console);
void audit_folder(const Options& options, Console& console);
void compare_manifests(const Options& options, Console& console);
void print_tensors(const Options& options, Console& console);
void check_tensors(const Options& options, Console& console);
void write_map(const Options& options, Console& console);
void check_map(const Options& options, Console& console);
void compare_maps(const Options& options, Console& console);
void list_devices(const Options& options, Console& console);
void run_self_test(const Options& options, Console& console);

inline CheckPolicy check_policy(const Options& options, std::shared_ptr<const HashFunction> asked) {
  return {std::move(asked), options.algorithm.has_value(), options.length.has_value()};
}

// What --expect asks for, and the function that gives a digest of that length.
struct Expectation {
  Bytes digest;
  std::shared_ptr<const HashFunction> function;

  static Expectation of(const Options& options);
  bool is_met_by(const HashOutput& found) const;
};

}  // namespace hopsum::cli
