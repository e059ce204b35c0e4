#pragma once

#include "hopsum/engine.h"

namespace hopsum {

// What is known when a core takes up a slice.
struct Load {
  uint64_t bytes_left = 0;  // the known work that comes after this slice
  double supply_rate = 0;   // the bytes a second that the slice's disk delivers; 0 if it has no disk
  bool is_pinned = false;
  size_t slices_waiting = 0;
  unsigned idle_cores = 0, gpus = 0;
  uint64_t gpu_backlog = 0;  // the bytes queued on the GPU that would get this slice, including the slice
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

  // How many slices an operation should keep under way, if the batches of all GPUs together hold `batch_bytes`.
  size_t window(unsigned gpus, uint64_t batch_bytes) const;

  // These record how long a core took to read and hash, a core to copy into pinned memory, and a GPU to hash.
  void note_hashed(uint64_t bytes, double seconds);
  void note_staged(uint64_t bytes, double seconds);
  void note_offloaded(uint64_t bytes, double seconds) { offloaded_.add(bytes, seconds); }

 private:
  // A moving average over about the last 256 MiB.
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
