#pragma once

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <utility>

#include "engine/cpu_slice.h"
#include "engine/gpu_pool.h"
#include "engine/placement.h"

namespace hopsum {

// What a dispatcher runs on. The tests have a modelled machine, with its own time.
struct RealMachine {
  using Clock = std::chrono::steady_clock;
  using Cores = Workers;
  using Gpus = GpuPool;
  static constexpr auto hash = hash_on_cpu;
};

// The one queue of slices. A worker takes the next, and either hashes it or puts it in a GPU's batch.
template <class Machine>
class Dispatcher : public SliceRunner {
 public:
  using Cores = typename Machine::Cores;
  using Gpus = typename Machine::Gpus;

  Dispatcher(const EngineOptions& options, Cores& workers, Gpus& gpus)
      : options_(options), workers_(workers), gpus_(gpus), placement_(options.threads) {}

  size_t window() const override { return window_; }

  void submit(Slice slice) override {
    const Lock lock(mutex_);
    ++queued_slices_;
    queued_zero_copy_ += is_zero_copy(slice) ? 1 : 0;
    queued_bytes_ += slice.input.size;
    submitted_bytes_ += slice.input.size;
    std::deque<Queued>& queue = queues_[slice.job.get()];
    if (queue.empty()) turns_.push_back(slice.job.get());
    queue.push_back({std::move(slice), Clock::now()});
    post_workers();
  }

  void describe(EngineStatus& status) const {
    const Lock lock(mutex_);
    status.usage = usage_;
    status.queued = queued_for_;
    status.queued_slices = queued_slices_;
  }

 private:
  using Clock = typename Machine::Clock;
  using Lock = std::unique_lock<std::mutex>;

  // A smaller slice probably has a caller waiting for it. So other jobs' backlog is no reason to send it to a GPU.
  static constexpr size_t kMinBulkSize = size_t{256} << 10;

  struct Queued {
    Slice slice;
    typename Clock::time_point since;
  };

  // Posts a task for each waiting slice, up to the number of threads. A task runs only one slice, so that the workers'
  // other tasks never wait long. One task serves all zero-copy slices, since more would only contend for the locks.
  void post_workers() {
    const uint64_t wanted = queued_slices_ - queued_zero_copy_ + std::min<uint64_t>(queued_zero_copy_, 1);
    for (; !turns_.empty() && posted_workers_ < wanted && posted_workers_ + busy_workers_ < options_.threads;
         ++posted_workers_)
      workers_.post([this] { run_next(); });
  }

  void run_next() {
    Lock lock(mutex_);
    --posted_workers_;
    while (!turns_.empty() && take_turn(lock)) continue;
    post_workers();
  }

  // Serves the next job's oldest slice. Returns true if no hashing or copying was done, so the caller should go on.
  bool take_turn(Lock& lock) {
    const Job* job = turns_.front();
    turns_.pop_front();
    std::deque<Queued>& queue = queues_.at(job);
    const uint64_t size = queue.front().slice.input.size;
    const bool is_quick = is_zero_copy(queue.front().slice);
    SliceResult result{.error = job->error()};
    std::optional<GpuPool::Lease> lease;
    try {
      if (!result.error) lease = offer_to_gpus(queue.front().slice);
    } catch (...) {
      result.error = std::current_exception();
    }
    const bool must_wait = !lease && !result.error && needs_gpu(queue.front().slice);
    if (!lease || (turns_.empty() && queue.size() == 1)) gpus_.expect_no_more();
    if (must_wait) return true;

    Slice slice = std::move(queue.front().slice);
    const typename Clock::time_point start = Clock::now();
    queued_for_ += start - queue.front().since;
    --queued_slices_;
    queued_zero_copy_ -= is_quick ? 1 : 0;
    queued_bytes_ -= size;
    queue.pop_front();
    queue.empty() ? static_cast<void>(queues_.erase(job)) : turns_.push_back(job);
    if (lease && is_quick) {
      gpus_.fill(*lease, {});
      window_ = placement_.window(gpus_.in_service(), gpus_.pinned_bytes());
      return true;
    }
    ++busy_workers_;
    post_workers();
    lock.unlock();

    const uint64_t size_read = slice.input.size;
    if (lease) {
      gpus_.fill(*lease, std::move(slice.input));
    } else if (!result.error) {
      result = Machine::hash(*options_.kernel, slice);
    }
    slice.input = {};
    const std::chrono::duration<double> taken = Clock::now() - start;

    lock.lock();
    --busy_workers_;
    if (lease && size_read > 0) placement_.note_staged(size_read, taken.count());
    if (!lease && !result.error) placement_.note_hashed(size, taken.count());
    add_usage(usage_, result.usage);
    window_ = placement_.window(gpus_.in_service(), gpus_.pinned_bytes());
    lock.unlock();
    if (!lease) std::exchange(slice.done, nullptr)(std::move(result));
    lock.lock();
    return false;
  }

  // Whether the slice must go to a GPU and needs no staging copy, so that a core has no work to do for it.
  bool is_zero_copy(const Slice& slice) const {
    return needs_gpu(slice) && (GpuBatch::is_resident(slice) || slice.input.memory().kind == Memory::Kind::kPinned);
  }

  bool needs_gpu(const Slice& slice) const {
    return (options_.backend == Backend::kGpu && slice.input.size > 0 && slice.suits_gpus()) ||
           GpuBatch::is_resident(slice);
  }

  std::optional<GpuPool::Lease> offer_to_gpus(Slice& slice) {
    const auto answer = [this](GpuBatch::Entry& entry) { take_back(entry); };
    if (needs_gpu(slice)) {
      if (!GpuBatch::is_resident(slice)) start_gpus();
      return gpus_.reserve(slice, answer, [this, job = slice.job.get()] {
        const Lock lock(mutex_);
        turns_.push_back(job);
        post_workers();
      });
    }
    if (options_.backend != Backend::kAuto || !options_.find_devices || !slice.suits_gpus()) return std::nullopt;
    const Load load = load_with(slice);
    if (options_.gpu_start_bytes ? submitted_bytes_ >= *options_.gpu_start_bytes : placement_.should_start_gpus(load))
      start_gpus();
    return placement_.prefers_gpu(load) ? gpus_.reserve(slice, answer) : std::nullopt;
  }

  void start_gpus() {
    if (!std::exchange(has_started_gpus_, true)) gpus_.start_all(GpuPool::Input::kFromHost);
  }

  Load load_with(const Slice& slice) const {
    const uint64_t size = slice.input.size;
    return {.bytes_left = std::max(slice.bytes_after, size >= kMinBulkSize ? queued_bytes_ - size : 0),
            .supply_rate = slice.supply_rate,
            .is_pinned = slice.input.memory().kind == Memory::Kind::kPinned,
            .slices_waiting = queued_slices_ - 1,
            .idle_cores = options_.threads - busy_workers_ - 1,
            .gpus = gpus_.in_service(),
            .gpu_backlog = gpus_.backlog_for(slice) + size};
  }

  void take_back(GpuBatch::Entry& entry) {
    Slice& slice = entry.slice;
    const bool is_answered = entry.is_trusted || entry.result.error;
    Lock lock(mutex_);
    if (entry.is_trusted) add_usage(usage_, entry.result.usage);
    if (entry.is_trusted && !slice.input.memory().is_on_device())
      placement_.note_offloaded(slice.input.size, entry.gpu_seconds);
    lock.unlock();
    if (!is_answered) return submit(std::move(slice));
    slice.input = {};
    std::exchange(slice.done, nullptr)(std::move(entry.result));
  }

  const EngineOptions& options_;
  Cores& workers_;
  Gpus& gpus_;
  std::atomic<size_t> window_ = size_t{4} * options_.threads;

  mutable std::mutex mutex_;  // guards all below; lock it before GpuPool's mutex
  Placement placement_;
  std::unordered_map<const Job*, std::deque<Queued>> queues_;
  std::deque<const Job*> turns_;  // the jobs in turn, except those that wait for room on a GPU
  unsigned posted_workers_ = 0, busy_workers_ = 0;
  uint64_t queued_slices_ = 0, queued_zero_copy_ = 0, queued_bytes_ = 0, submitted_bytes_ = 0;
  bool has_started_gpus_ = false;
  typename Clock::duration queued_for_{};
  Usage usage_;
};

}  // namespace hopsum
