#include "../server/tuning.h"
#include "load/scenarios.h"
#include "support/command_line.h"

int main(int argc, char** argv) {
  using namespace hopsum;
  using namespace hopsum::bench;
  LoadSettings settings;
#ifdef __SANITIZE_ADDRESS__
  settings.judges_memory = false;
#endif
  std::string scenario;
  CLI::App app("Puts a hopsumd of its own under load and faults, for a bounded time.", "hopsum-load");
  app.add_option("SCENARIO", scenario)->required()->check(CLI::IsMember({"flood", "soak", "latency"}));
  app.add_option("--streams", settings.streams, "For flood")->check(CLI::Range(1, 4000))->capture_default_str();
  app.add_option("--requests", settings.requests, "For flood: on each stream")
      ->check(CLI::Range(1, 1024))
      ->capture_default_str();
  app.add_option("--memory-mib", settings.memory_mib, "For flood: the daemon's --memory")
      ->check(CLI::Range(128, 1 << 20))
      ->capture_default_str();
  app.add_option("--request-kib", settings.request_kib, "For flood")->check(CLI::Range(1, 4096))->capture_default_str();
  app.add_option("--seconds", settings.seconds, "For soak and latency")
      ->check(CLI::Range(1, 3600))
      ->capture_default_str();
  if (const std::optional<int> status = parse_command_line(app, argc, argv)) return *status;

  server::allow_many_connections();
  cli::Console console("hopsum-load");
  cli::run_and_exit(console, [&] {
    (scenario == "flood" ? flood : scenario == "soak" ? soak : latency)(settings, console);
  });
}
