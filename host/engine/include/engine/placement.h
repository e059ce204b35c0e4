#pragma once

#include "hopsum/engine.h"

namespace hopsum {

// What is known when a core takes up a slice.
struct Load {
  uint64_t bytes_left = 0;  // of known work, after this slice
  double supply_rate = 0;   // of its disk, in bytes a second; 0 if there is none
  bool is_pinned = false;
  size_t slices_waiting = 0;
  unsigned idle_cores = 0, gpus = 0;
  uint64_t gpu_backlog = 0;  // bytes on the GPU that would get it, with this slice
};

// Decides for Backend::kAuto between cores and GPUs, from measured rates and the work left. It has no threads and no
// clock. A GPU gets a slice only if the cores are the limit, feeding it costs a core less than hashing would, and it
// will be done before the cores run out of work.
class Placement {
 public:
  static constexpr double kGpuStartSeconds = 0.5;  // assumed, since starting is the only way to measure it

  explicit Placement(unsigned cores) : cores_(cores) {}

  bool should_start_gpus(const Load& load) const;
  bool prefers_gpu(const Load& load) const;

  // In slices, with `batch_bytes` of room on all GPUs.
  size_t window(unsigned gpus, uint64_t batch_bytes) const;

  // What it took a core to read and hash, a core to copy into pinned memory, and one GPU to hash.
  void note_hashed(uint64_t bytes, double seconds);
  void note_staged(uint64_t bytes, double seconds);
  void note_offloaded(uint64_t bytes, double seconds) { offloaded_.add(bytes, seconds); }

 private:
  // Over about the last 256 MiB.
  struct Rate {
    double bytes = 0, seconds = 0;

    void add(uint64_t more_bytes, double more_seconds);
    double value_or(double guess) const { return bytes >= kSliceSize && seconds > 0 ? bytes / seconds : guess; }
  };

  double core_rate() const;
  double gpu_rate() const;
  double seconds_left_on_cores(const Load& load) const;

  unsigned cores_;
  Rate hashed_, staged_, offloaded_;
  uint64_t hashed_since_staging_ = 0;
};

}  // namespace hopsum
