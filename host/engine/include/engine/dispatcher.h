#pragma once

#include <deque>
#include <unordered_map>

#include "engine/gpu_pool.h"
#include "engine/placement.h"

namespace hopsum {

// The one queue of slices. A worker takes the next, and either hashes it or puts it in a GPU's batch.
class Dispatcher : public SliceRunner {
 public:
  Dispatcher(const EngineOptions& options, Workers& workers, GpuPool& gpus)
      : options_(options), workers_(workers), gpus_(gpus), placement_(options.threads) {}

  void submit(Slice slice) override;
  size_t window() const override { return window_; }

  void describe(EngineStatus& status) const;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Queued {
    Slice slice;
    Clock::time_point since;
  };

  void post_workers();
  void run_next();
  bool take_turn(Lock& lock);
  bool is_zero_copy(const Slice& slice) const;
  Load load_with(const Slice& slice) const;
  bool needs_gpu(const Slice& slice) const;
  std::optional<GpuPool::Lease> offer_to_gpus(Slice& slice);
  void start_gpus();
  void take_back(GpuBatch::Entry& entry);

  const EngineOptions& options_;
  Workers& workers_;
  GpuPool& gpus_;
  std::atomic<size_t> window_ = size_t{4} * options_.threads;

  mutable std::mutex mutex_;  // guards all below; lock it before GpuPool's mutex
  Placement placement_;
  std::unordered_map<const Job*, std::deque<Queued>> queues_;
  std::deque<const Job*> turns_;  // the jobs in turn, except those that wait for room on a GPU
  unsigned posted_workers_ = 0, busy_workers_ = 0;
  uint64_t queued_slices_ = 0, queued_zero_copy_ = 0, queued_bytes_ = 0, submitted_bytes_ = 0;
  bool has_started_gpus_ = false;
  Clock::duration queued_for_{};
  Usage usage_;
};

}  // namespace hopsum
