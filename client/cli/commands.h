#pragma once

#include "cli/options.h"
#include "dataset/manifest.h"

namespace hopsum::cli {

void print_digests(const Options& options, Console& console);
void check_manifests(const Options& options, Console& console);
void check_sha256_lists(const Options& options, Console& console);
void update_manifest(const Options& options, Console& console);
void audit_folder(const Options& options, Console& console);
void compare_manifests(const Options& options, Console& console);
void print_tensors(const Options& options, Console& console);
void check_tensors(const Options& options, Console& console);
void write_map(const Options& options, Console& console);
void update_from_map(const Options& options, Console& console);
void check_map(const Options& options, Console& console);
void compare_maps(const Options& options, Console& console);
void list_devices(const Options& options, Console& console);
void run_self_test(const Options& options, Console& console);

inline CheckPolicy check_policy(const Options& options, std::shared_ptr<const HashFunction> asked) {
  return {std::move(asked), options.algorithm.has_value(), options.length.has_value()};
}

// How the lines of lists are checked.
struct ListRules {
  // Throws with the cause if the line cannot be checked.
  std::function<std::shared_ptr<const HashFunction>(const ManifestLine&)> function_for;
  // Gets what follows the digest in the function's output.
  std::function<void(const std::string& name, const HashOutput& rest)> on_match = {};
};

void check_lists(const Options& options, Console& console, Session& session, const ListRules& rules);

// What --expect asks for, and the function that gives a digest of that length.
struct Expectation {
  Bytes digest;
  std::shared_ptr<const HashFunction> function;

  static Expectation of(const Options& options);
  bool is_met_by(const HashOutput& found) const;
};

}  // namespace hopsum::cli
