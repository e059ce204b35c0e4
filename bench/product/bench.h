#pragma once

#include <functional>
#include <optional>

#include "common/children.h"
#include "common/console.h"
#include "hopsum/engine.h"
#include "product/results.h"
#include "product/test_file.h"

namespace hopsum::bench {

struct Contender {
  std::string name;
  std::function<Bytes()> run;          // null if it cannot run on this machine
  std::vector<Ceiling> ceilings = {};  // the lowest is its limit
  bool gives_the_digest = true;        // false for a peer that computes another function, or for a bare stage
  std::function<void()> prepare = {};  // before each run, and not timed
};

struct Settings {
  bool quick = false;
  bool every_figure = false;  // if false, measure only what the one-screen summary shows
  uint64_t max_size = 0;
  std::string path;  // of the user's file or folder, if any

  bool is_of_a_folder() const { return std::filesystem::is_directory(path); }
};

class Bench {
 public:
  Bench(Settings settings, cli::Console& console);

  // Times the contenders in turns, so that noise affects them all alike. One run takes `bytes` of input.
  // Throws if any run gives another result than `expected`.
  void compare(const std::string& section, uint64_t size, uint64_t bytes, const Bytes& expected,
               const std::vector<Contender>& contenders);

  // Measures one stage by itself, and returns its best sample as a ceiling.
  Ceiling measure_ceiling(const std::string& stage, uint64_t bytes, const std::function<void()>& run,
                          const Ceiling& its_own_limit = {});

  // Made on first use.
  const TestFile& test_file();

  Results results() const;

  // Returns `work` if there is a GPU, and otherwise null.
  std::function<Bytes()> on_gpu(std::function<Bytes()> work) const { return has_gpu() ? std::move(work) : nullptr; }
  bool has_gpu() const { return gpu != nullptr; }

  const Settings settings;
  const Bytes data;
  const unsigned threads;
  Engine all_cores, automatic;
  std::unique_ptr<Engine> gpu;
  Ceiling pinned_copy, one_core;          // from measure_common_ceilings
  const PrivateDaemon* daemon = nullptr;  // whose CPU time counts too
  std::string progress;                   // how far the run has come, in words

 private:
  double cpu_seconds() const;
  void watch_for_other_work();
  void show_progress(const std::string& section, uint64_t size);

  cli::Console& console_;
  std::string why_no_gpu_;
  std::optional<TestFile> test_file_;
  std::vector<Row> rows_;
  std::vector<double> free_shares_;
  std::chrono::steady_clock::time_point next_probe_;
};

void measure_common_ceilings(Bench& bench);

// The benchmark's sections. measure_common_ceilings must run before them.
void measure_messages(Bench& bench);
void measure_batches(Bench& bench);
void measure_files(Bench& bench);
void measure_network(Bench& bench);
void measure_uncached(Bench& bench);

}  // namespace hopsum::bench
