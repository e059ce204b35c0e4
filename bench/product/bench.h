#pragma once

#include <functional>
#include <optional>

#include "common/children.h"
#include "common/console.h"
#include "hopsum/engine.h"

namespace hopsum::bench {

// A limit that was measured in the same run.
struct Ceiling {
  std::string stage;
  double rate = 0;  // GB/s, like every rate here
};

struct Row {
  std::string section, name;
  uint64_t size = 0;  // of a message, an item or a file
  bool measured = false;
  double rate = 0, slowest = 0, fastest = 0, cpu_seconds_per_gb = 0;
  Ceiling ceiling = {};
};

struct Contender {
  std::string name;
  std::function<Bytes()> run;          // null if it cannot run on this machine
  std::vector<Ceiling> ceilings = {};  // the lowest is its limit
  bool gives_the_digest = true;        // false for a peer that computes another function, or for a bare stage
  std::function<void()> prepare = {};  // before each run, and not timed
};

struct Settings {
  bool quick = false;
  uint64_t max_size = 0;
  std::string path;
};

class Bench {
 public:
  Bench(Settings settings, cli::Console& console);

  // Times the contenders in turns, so that noise falls on all alike. One run takes `bytes` of input.
  // Throws if any run gives another result than `expected`.
  void compare(const std::string& section, uint64_t size, uint64_t bytes, const Bytes& expected,
               const std::vector<Contender>& contenders);

  // Measures a bare stage, and gives its best sample as a ceiling.
  Ceiling measure_ceiling(const std::string& stage, uint64_t bytes, const std::function<void()>& run);

  // 0 if it was not measured.
  double rate(const std::string& section, const std::string& name, uint64_t size) const;

  // `work` if there is a GPU.
  std::function<Bytes()> on_gpu(std::function<Bytes()> work) const { return has_gpu() ? std::move(work) : nullptr; }
  bool has_gpu() const { return gpu != nullptr; }

  const Settings settings;
  const Bytes data;
  const unsigned threads;
  Engine all_cores, automatic;
  std::unique_ptr<Engine> gpu;
  std::string cpu_name, gpu_name;  // or why there is none
  Ceiling pinned_copy, one_core;
  const PrivateDaemon* daemon = nullptr;  // whose CPU time counts too
  std::vector<Row> rows;
  double done = 0;  // from 0 to 1, for the progress line

 private:
  double cpu_seconds() const;
  void show_progress(const std::string& section, uint64_t size);

  cli::Console& console_;
};

// Names that the verdict looks rows up by.
inline constexpr const char* kAllCores = "all cores";
inline constexpr const char* kAuto = "auto";  // the CPU, with any GPUs
inline constexpr const char* kFromDevice = "GPU, device memory";
inline constexpr const char* kFromPinned = "GPU, pinned memory";
inline constexpr const char* kFromPageable = "GPU, pageable memory";
inline constexpr const char* kCachedFile = "A cached file, whole programs";
inline constexpr const char* kCachedFolder = "A cached folder, whole programs";
inline constexpr const char* kUncachedFile = "An uncached file";
inline constexpr const char* kUncachedFolder = "An uncached folder";
inline constexpr const char* kTensors = "A model's 291 tensors";

void measure_messages(Bench& bench);
void measure_batches(Bench& bench);
void measure_files(Bench& bench);
void measure_uncached_file(Bench& bench, const std::string& path, uint64_t size);
void measure_uncached_folder(Bench& bench, const std::string& path);
void measure_uncached_folders(Bench& bench);  // of its own making

}  // namespace hopsum::bench
