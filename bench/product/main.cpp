#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <fstream>

#include "hopsum/job.h"
#include "product/bench.h"
#include "product/report.h"
#include "support/command_line.h"

namespace hopsum::bench {
namespace {

struct Section {
  const char* name;
  void (*measure)(Bench&);
};

// "uncached" must come last, since it removes the test file from the page cache.
constexpr Section kSections[] = {{"messages", measure_messages},
                                 {"batches", measure_batches},
                                 {"files", measure_files},
                                 {"network", measure_network},
                                 {"uncached", measure_uncached}};

std::vector<std::string> section_names() {
  std::vector<std::string> names;
  for (const Section& section : kSections) names.emplace_back(section.name);
  return names;
}

Results measure(const Settings& settings, const std::vector<std::string>& chosen, cli::Console& console) {
  Bench bench(settings, console);
  measure_common_ceilings(bench);
  int started = 0;
  for (const Section& section : kSections) {
    if (std::ranges::find(chosen, section.name) == chosen.end()) continue;
    bench.progress = fmt::format("{} of {}", ++started, chosen.size());
    if (isatty(STDERR_FILENO) == 0) console.note(bench.progress + ": " + section.name);
    section.measure(bench);
  }
  return bench.results();
}

}  // namespace
}  // namespace hopsum::bench

int main(int argc, char** argv) {
  using namespace hopsum;
  using namespace hopsum::bench;
  Settings settings;
  std::string json, html;
  std::vector<std::string> sections = section_names();
  bool all = false;
  CLI::App app("Measures this machine's CPU against its GPU, and says from what size the GPU wins.", "hopsum-bench");
  app.add_option("PATH", settings.path, "A file or folder of yours to measure, instead of a file of random data")
      ->check(CLI::ExistingPath)
      ->type_name("");
  app.add_flag("--all", all, "Print every figure, and not only one screen");
  app.add_option("--only", sections, "Measure only these sections, separated by commas")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(section_names()))
      ->type_name("NAMES");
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
  settings.every_figure = all || !json.empty() || !html.empty();

  cli::Console console("hopsum-bench");
  cli::run_and_exit(console, [&] {
    // Found out now, and not after minutes of measuring.
    for (const std::string& path : {json, html}) {
      std::error_code unknown;
      if (std::filesystem::equivalent(path, settings.path, unknown)) throw RequestError(path + " is also the input");
      if (!path.empty() && !std::ofstream(path, std::ios::app)) throw system_error(errno, path);
    }
    if (!settings.path.empty()) settings.path = std::filesystem::canonical(settings.path);
    const Results results = measure(settings, sections, console);
    console.print(one_screen(results) + (all ? all_tables(results) : ""));
    if (!json.empty() && !(std::ofstream(json) << json_report(results) << std::flush)) throw system_error(errno, json);
    if (!html.empty() && !(std::ofstream(html) << html_report(results) << std::flush)) throw system_error(errno, html);
  });
}
