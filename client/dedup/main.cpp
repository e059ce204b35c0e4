#include "dedup/options.h"
#include "hopsum/cuda.h"

int main(int argc, char** argv) {
  using namespace hopsum::cli;
  DedupOptions options;
  if (const std::optional<int> status = read_options(argc, argv, options)) return *status;
  options.engine.find_devices = hopsum::cuda::find_devices;
  Console console("hopsum-dedup");
  run_and_exit(console, [&] { options.run(options, console); });
}
