#include "product/bench.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>

#include "engine/cores.h"
#include "hopsum/cuda.h"
#include "support/text.h"

namespace hopsum::bench {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

std::string processor_name() {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "an unnamed processor";
}

struct Timing {
  uint64_t repeats = 1;
  std::vector<double> rates;
  double cpu_seconds = 0;
};

}  // namespace

Bench::Bench(Settings chosen, cli::Console& console)
    : settings(std::move(chosen)),
      data(random_data(settings.max_size)),
      threads(available_cores()),
      all_cores({.backend = Backend::kCpu}),
      automatic({.find_devices = cuda::find_devices, .gpu_start_bytes = 0}),
      cpu_name(fmt::format("{}, {} threads", processor_name(), threads)),
      console_(console) {
  try {
    gpu = std::make_unique<Engine>(EngineOptions{.backend = Backend::kGpu, .find_devices = cuda::find_devices});
    for (const std::shared_ptr<Device>& device : cuda::find_devices().devices)
      gpu_name += (gpu_name.empty() ? "" : "; ") + device->description();
  } catch (const Error& error) {
    gpu_name = error.what();
  }
}

void Bench::compare(const std::string& section, uint64_t size, uint64_t bytes, const Bytes& expected,
                    const std::vector<Contender>& contenders) {
  show_progress(section, size);
  const double sample_seconds = settings.quick ? 0.001 : 0.006;
  const auto time = [&](const Contender& contender, uint64_t repeats) {
    if (contender.prepare) contender.prepare();
    const double cpu_before = cpu_seconds();
    const Clock::time_point start = Clock::now();
    for (uint64_t repeat = 0; repeat < repeats; ++repeat) {
      if (contender.run() != expected && contender.gives_the_digest) {
        throw Error(ErrorKind::kIo,
                    fmt::format("WRONG DIGEST from {}, {}, at {} bytes", section, contender.name, size));
      }
    }
    const double seconds = seconds_since(start);
    return std::pair(seconds, cpu_seconds() - cpu_before);
  };

  // The warm-up also finds how many runs make a sample.
  std::vector<Timing> timings(contenders.size());
  double round_seconds = 0;
  for (size_t index = 0; index < contenders.size(); ++index) {
    double seconds = 0;
    while (contenders[index].run &&
           (seconds = time(contenders[index], timings[index].repeats).first) < sample_seconds / 2 &&
           !contenders[index].prepare)
      timings[index].repeats *= 2;
    round_seconds += seconds;
  }
  const int samples = settings.quick || round_seconds > 1.5 ? 3 : round_seconds > 0.3 ? 5 : 9;
  for (int sample = 0; sample < samples; ++sample) {
    for (size_t index = 0; index < contenders.size(); ++index) {
      if (!contenders[index].run) continue;
      Timing& timing = timings[index];
      const auto [seconds, cpu] = time(contenders[index], timing.repeats);
      timing.rates.push_back(1e-9 * bytes * timing.repeats / seconds);
      timing.cpu_seconds += cpu;
    }
  }

  for (size_t index = 0; index < contenders.size(); ++index) {
    Row& row = rows.emplace_back(Row{section, contenders[index].name, size});
    Timing& timing = timings[index];
    if (timing.rates.empty()) continue;
    std::ranges::sort(timing.rates);
    row = {section,
           row.name,
           size,
           true,
           timing.rates[samples / 2],
           timing.rates.front(),
           timing.rates.back(),
           timing.cpu_seconds / (1e-9 * bytes * timing.repeats * samples)};
    if (!contenders[index].ceilings.empty())
      row.ceiling = std::ranges::min(contenders[index].ceilings, {}, &Ceiling::rate);
    // Then something else had the machine while the ceiling was measured.
    if (row.ceiling.rate > 0 && row.rate > row.ceiling.rate)
      row.ceiling = {fmt::format("unknown: {} measured only {:.1f}", row.ceiling.stage, row.ceiling.rate)};
  }
}

Ceiling Bench::measure_ceiling(const std::string& stage, uint64_t bytes, const std::function<void()>& run) {
  const auto bare = [&] {
    run();
    return Bytes();
  };
  compare("Ceilings", bytes, bytes, {}, {{stage, run ? std::function(bare) : nullptr}});
  return {stage, rows.back().fastest};
}

double Bench::rate(const std::string& section, const std::string& name, uint64_t size) const {
  const auto found = std::ranges::find_if(
      rows, [&](const Row& row) { return row.section == section && row.name == name && row.size == size; });
  return found == rows.end() ? 0 : found->rate;
}

double Bench::cpu_seconds() const {
  timespec own{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
  rusage children{};
  getrusage(RUSAGE_CHILDREN, &children);
  const auto seconds = [](const timeval& time) { return time.tv_sec + 1e-6 * time.tv_usec; };
  return own.tv_sec + 1e-9 * own.tv_nsec + seconds(children.ru_utime) + seconds(children.ru_stime) +
         (daemon != nullptr ? daemon->cpu_seconds() : 0);
}

void Bench::show_progress(const std::string& section, uint64_t size) {
  if (isatty(STDERR_FILENO) != 0) {
    console_.set_status(fmt::format("{:3.0f}%  {}, {}", 100 * done, section, human_size(size)));
  } else if (section != "Ceilings" && std::ranges::find(rows, section, &Row::section) == rows.end()) {
    console_.note(fmt::format("{:.0f}%: {}", 100 * done, section));
  }
}

}  // namespace hopsum::bench
