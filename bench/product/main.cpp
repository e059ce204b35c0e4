#include <bit>
#include <fstream>

#include "product/report.h"
#include "support/command_line.h"

int main(int argc, char** argv) {
  using namespace hopsum;
  using namespace hopsum::bench;
  Settings settings;
  std::string json, html;
  CLI::App app("Measures this machine's CPU against its GPU, and says from what size the GPU wins.", "hopsum-bench");
  app.add_option("PATH", settings.path, "A file or folder of yours to measure, instead of a file of random data")
      ->check(CLI::ExistingPath)
      ->type_name("");
  app.add_option("--json", json, "Write every figure to this file")->type_name("FILE");
  app.add_option("--html", html, "Write a page with plots to this file")->type_name("FILE");
  app.add_flag("--quick", settings.quick, "Smaller sizes and fewer samples");
  app.add_option("--max-size", settings.max_size, "The largest message in memory (default 4G, or 256M with --quick)")
      ->transform(size_in_bytes(4 << 20))
      ->type_name("SIZE");
  if (const std::optional<int> status = parse_command_line(app, argc, argv)) return *status;
  const uint64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (settings.max_size == 0) settings.max_size = std::min(uint64_t{1} << (settings.quick ? 28 : 32), memory / 4);
  settings.max_size = std::bit_floor(settings.max_size);

  cli::Console console("hopsum-bench");
  cli::run_and_exit(console, [&] {
    // Found out now, and not after minutes of measuring.
    for (const std::string& path : {json, html}) {
      std::error_code unknown;
      if (std::filesystem::equivalent(path, settings.path, unknown)) throw cli::UsageError(path + " is also the input");
      if (!path.empty() && !std::ofstream(path, std::ios::app)) throw system_error(errno, path);
    }
    Bench bench(settings, console);
    measure_messages(bench);
    measure_batches(bench);
    measure_files(bench);
    console.print(text_report(bench));
    if (!json.empty() && !(std::ofstream(json) << json_report(bench) << std::flush)) throw system_error(errno, json);
    if (!html.empty() && !(std::ofstream(html) << html_report(bench) << std::flush)) throw system_error(errno, html);
  });
}
