#include "cli/modes.h"
#include "hopsum/cuda.h"

int main(int argc, char** argv) {
  using namespace hopsum::cli;
  Options options;
  if (const std::optional<int> status = read_options(argc, argv, options)) return *status;
  options.engine.find_devices = hopsum::cuda::find_devices;
  Console console("hopsum");
  run_and_exit(console, [&] { options.mode->run(options, console); });
}
