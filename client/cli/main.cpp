#include <algorithm>

#include "cli/commands.h"
#include "hopsum/cuda.h"

namespace hopsum::cli {
namespace {

auto* command_for(const Options& options) {
  if (options.devices) return list_devices;
  if (options.self_test) return run_self_test;
  if (options.compare) return std::ranges::any_of(options.inputs, LeafMap::is_one) ? compare_maps : compare_manifests;
  if (options.tensors) return options.check ? check_tensors : print_tensors;
  if (options.sha256) return check_sha256_lists;
  if (options.update) return update_manifest;
  if (options.base_map) return update_from_map;
  if (options.check) return options.audit ? audit_folder : check_manifests;
  if (options.check_map) return check_map;
  return options.write_map ? write_map : print_digests;
}

}  // namespace
}  // namespace hopsum::cli

int main(int argc, char** argv) {
  using namespace hopsum::cli;
  Options options;
  if (const std::optional<int> status = read_options(argc, argv, options)) return *status;
  options.engine.find_devices = hopsum::cuda::find_devices;
  Console console("hopsum");
  console.wants_progress = options.progress;
  run_and_exit(console, [&] { command_for(options)(options, console); });
}
