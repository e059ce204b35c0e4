#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "engine/executor.h"
#include "engine/offload.h"

namespace hopsum {

struct SchedulerStatistics {
  Usage usage;
  size_t queued_slices = 0;
  std::chrono::nanoseconds queued{};  // summed over slices
  OffloadStatistics offload;
};

struct DeviceList {
  std::vector<DeviceStatus> devices;  // the CPU, then each GPU
  std::string why_no_gpu;
};

// The one queue that CPU workers and GPUs pull from.
class Scheduler : public Executor {
 public:
  // Whether callers spend their time in work_until, and so count as one of the threads.
  enum class Callers { kWork, kNeverWork };

  explicit Scheduler(const EngineOptions& options = {}, Callers callers = Callers::kWork);
  ~Scheduler() override;

  void submit(Slice slice) override;
  void post(std::function<void()> task) override;
  void work_until(const std::function<bool()>& done) override;
  unsigned threads() const override { return threads_; }
  size_t window() const override;
  const CpuKernel* local_kernel() const override {
    return options_.backend == Backend::kGpu ? nullptr : options_.kernel;
  }

  const EngineOptions& options() const { return options_; }

  // Starts the GPUs now, unless the back end is the CPU, and waits until each is in service or refused.
  void start_gpus();

  // False once the back end is the GPU and none is left.
  bool can_serve() const;

  DeviceList devices() const;
  SchedulerStatistics statistics() const;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Queued {
    Slice slice;
    Clock::time_point since;
  };

  void work();
  bool run_one(Lock& lock);
  bool run_task(Lock& lock);
  bool run_slice(Lock& lock);
  SliceResult hash_on_cpu(const Slice& slice) const;
  void begin_offload();
  void wake_one();
  Error no_gpu() const;

  const EngineOptions options_;
  const unsigned threads_, max_workers_;
  std::atomic<Offload*> offload_ = nullptr;  // set once

  mutable std::mutex mutex_;  // guards all below, and is taken before the offload's
  std::shared_ptr<Offload> offload_owner_;
  std::condition_variable work_ready_, progress_made_;
  std::deque<std::function<void()>> tasks_;
  std::unordered_map<const Job*, std::deque<Queued>> slices_;
  std::deque<const Job*> turns_;
  std::vector<std::thread> workers_;
  SchedulerStatistics statistics_;
  uint64_t submitted_bytes_ = 0;
  unsigned idle_workers_ = 0;
  bool tasks_first_ = true, stopping_ = false;
};

}  // namespace hopsum
