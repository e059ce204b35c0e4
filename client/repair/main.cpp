#include "repair/report.h"

int main(int argc, char** argv) {
  using namespace hopsum::cli;
  RepairOptions options;
  if (const std::optional<int> status = read_options(argc, argv, options)) return *status;
  Console console("hopsum-repair");
  run_and_exit(console, [&] {
    RepairReport report(options, console);
    report.finish(hopsum::repair(options.open_session(console), options.request(), report));
  });
}
