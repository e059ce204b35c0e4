#include "product/bench.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <numeric>

#include "engine/cores.h"
#include "hopsum/cuda.h"
#include "product/free_share.h"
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

std::string describe_gpus(const Engine& engine) {
  const std::vector<DeviceStatus> devices = engine.status().devices;
  std::string text;
  for (const DeviceStatus& gpu : std::span(devices).subspan(1))
    text += (text.empty() ? "" : "; ") + gpu.description + (gpu.fault.empty() ? "" : ", not used: " + gpu.fault);
  return text;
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
      console_(console) {
  try {
    gpu = std::make_unique<Engine>(EngineOptions{.backend = Backend::kGpu, .find_devices = cuda::find_devices});
  } catch (const Error& error) {
    why_no_gpu_ = error.what();
  }
}

void Bench::compare(const std::string& section, uint64_t size, uint64_t bytes, const Bytes& expected,
                    const std::vector<Contender>& contenders) {
  show_progress(section, size);
  watch_for_other_work();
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
    Row& row = rows_.emplace_back(Row{section, contenders[index].name, size});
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
  }
}

Ceiling Bench::measure_ceiling(const std::string& stage, uint64_t bytes, const std::function<void()>& run,
                               const Ceiling& its_own_limit) {
  const auto bare = [&] {
    run();
    return Bytes();
  };
  compare(kCeilings, bytes, bytes, {}, {{stage, run ? std::function(bare) : nullptr, {its_own_limit}}});
  return {stage, rows_.back().fastest};
}

const TestFile& Bench::test_file() { return test_file_ ? *test_file_ : test_file_.emplace(*this); }

Results Bench::results() const {
  return {.cpu_name = fmt::format("{}, {} threads", processor_name(), threads),
          .gpu_name = has_gpu() ? describe_gpus(*gpu) : why_no_gpu_,
          .has_gpu = has_gpu(),
          .quick = settings.quick,
          .free_share = std::reduce(free_shares_.begin(), free_shares_.end()) / free_shares_.size(),
          .rows = rows_};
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

void Bench::watch_for_other_work() {
  if (Clock::now() < next_probe_) return;
  free_shares_.push_back(probe_free_share(threads));
  next_probe_ = Clock::now() + std::chrono::seconds(1);
}

void Bench::show_progress(const std::string& section, uint64_t size) {
  if (isatty(STDERR_FILENO) != 0) console_.set_status(fmt::format("{}  {}, {}", progress, section, human_size(size)));
}

}  // namespace hopsum::bench
