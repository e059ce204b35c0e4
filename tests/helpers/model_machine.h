// Cores and GPUs that take modelled time and do no work, for the real dispatcher to run on. It all runs on one thread.
#pragma once

#include <ucontext.h>

#include <deque>
#include <map>

#include "engine/gpu_pool.h"
#include "engine/placement.h"
#include "helpers/support.h"

namespace hopsum::test {

struct Hardware {
  unsigned cores, gpus;
  double core_rate, staging_rate, gpu_rate;  // bytes a second

  friend std::ostream& operator<<(std::ostream& out, const Hardware& hardware) {
    return out << hardware.core_rate << " a core, " << hardware.gpu_rate << " a GPU";
  }
};

class ModelTime {
 public:
  double now() const { return now_; }
  void after(double seconds, std::function<void()> event) { events_.emplace(now_ + seconds, std::move(event)); }

  void run_next_event() {
    if (events_.empty()) throw std::logic_error("the work has stalled");
    const auto next = events_.extract(events_.begin());
    now_ = next.key();
    next.mapped()();
  }

 private:
  double now_ = 0;
  std::multimap<double, std::function<void()>> events_;
};

// Each core has a stack of its own, so that a task can stop in the middle while time passes.
class ModelCores {
 public:
  ModelCores(ModelTime& time, unsigned count) : time_(time), cores_(count) {
    current_ = this;
    for (Core& core : cores_) idle_.push_back(&core);
  }

  void post(Workers::Task task) {
    tasks_.push_back(std::move(task));
    if (idle_.empty()) return;
    resume_after(0, idle_.back());
    idle_.pop_back();
  }

  // Keeps the calling task's core busy.
  void spend(double seconds) {
    resume_after(seconds, running_);
    swapcontext(&running_->context, &outside_);
  }

 private:
  static constexpr size_t kStackSize = 64 * kKiB;

  struct Core {
    Core() {
      getcontext(&context);
      context.uc_stack = {stack.get(), 0, kStackSize};
      makecontext(&context, [] { current_->work(); }, 0);
    }

    ucontext_t context{};
    std::unique_ptr<char[]> stack{new char[kStackSize]};
  };

  void resume_after(double seconds, Core* core) {
    time_.after(seconds, [this, core] { swapcontext(&outside_, &(running_ = core)->context); });
  }

  void work() {
    while (true) {
      while (!tasks_.empty()) {
        const Workers::Task task = std::move(tasks_.front());
        tasks_.pop_front();
        task();
      }
      idle_.push_back(running_);
      swapcontext(&running_->context, &outside_);
    }
  }

  static inline ModelCores* current_ = nullptr;

  ModelTime& time_;
  std::vector<Core> cores_;
  std::vector<Core*> idle_;
  Core* running_ = nullptr;
  ucontext_t outside_{};
  std::deque<Workers::Task> tasks_;
};

// Stands in for GpuPool. The real rings decide which batch a slice joins, and when that is launched.
class ModelGpus {
 public:
  ModelGpus(const Hardware& hardware, ModelTime& time, ModelCores& cores)
      : hardware_(hardware), time_(time), cores_(cores) {}

  bool has_started() const { return has_started_; }

  void start_all(GpuPool::Input /*input*/) {
    if (std::exchange(has_started_, true) || hardware_.gpus == 0) return;
    cores_.post([this] {
      cores_.spend(Placement::kGpuStartSeconds);
      enter_service();
    });
  }

  void enter_service() {
    has_started_ = true;
    const GpuQueue queue{std::make_shared<Staging>(kBatchSize), nullptr};
    while (gpus_.size() < hardware_.gpus) {
      Gpu& gpu = gpus_.emplace_back();
      for (Batch& batch : gpu.batches) (batch.slot = &gpu.ring.add_slot(queue, 0))->is_open = true;
    }
    announce_room();
  }

  unsigned in_service() const { return gpus_.size(); }
  uint64_t pinned_bytes() const { return gpus_.size() * kBatches * kBatchSize; }

  std::optional<GpuPool::Lease> reserve(Slice& slice, const GpuBatch::Answer& answer, Workers::Task when_room = {}) {
    const auto [ring, slot] = place_for(slice);
    if (slot != nullptr) return GpuPool::Lease{ring, slot, ring->add(*slot, slice, answer)};
    if (when_room) waiting_for_room_.push_back(std::move(when_room));
    return std::nullopt;
  }

  void fill(const GpuPool::Lease& lease, const Range& input) {
    cores_.spend(input.size / hardware_.staging_rate);
    lease.ring->note_filled(*lease.slot);
  }

  uint64_t backlog_for(const Slice& slice) {
    const GpuRing* ring = place_for(slice).first;
    return ring != nullptr ? ring->backlog() : 0;
  }

  void expect_no_more() {
    for (Gpu& gpu : gpus_) gpu.ring.expect_no_more();
  }

  void launch_closed_batches() {
    for (Gpu& gpu : gpus_) {
      for (Batch& batch : gpu.batches) {
        if (!batch.is_running && !batch.slot->is_open && batch.slot->filling == 0) launch(gpu, batch);
      }
    }
  }

 private:
  static constexpr size_t kBatches = 6, kBatchSize = 24 * kMiB;
  static constexpr double kLatency = 0.0004;

  struct Batch {
    GpuRing::Slot* slot = nullptr;
    bool is_running = false;
  };

  struct Gpu {
    GpuRing ring{1};
    std::array<Batch, kBatches> batches;
    double bus_free = 0, last_return = 0;
  };

  std::pair<GpuRing*, GpuRing::Slot*> place_for(const Slice& slice) {
    std::pair<GpuRing*, GpuRing::Slot*> least_busy;
    for (Gpu& gpu : gpus_) {
      GpuRing::Slot* slot = gpu.ring.slot_for(slice);
      if (slot == nullptr) continue;
      if (!slot->batch.is_empty()) return {&gpu.ring, slot};
      if (least_busy.first == nullptr || gpu.ring.backlog() < least_busy.first->backlog())
        least_busy = {&gpu.ring, slot};
    }
    return least_busy;
  }

  void launch(Gpu& gpu, Batch& batch) {
    batch.is_running = true;
    gpu.bus_free = std::max(gpu.bus_free, time_.now()) + batch.slot->reserved / hardware_.gpu_rate;
    time_.after(gpu.bus_free + kLatency - time_.now(), [this, &gpu, &batch, launched = time_.now()] {
      const double seconds = time_.now() - std::max(launched, std::exchange(gpu.last_return, time_.now()));
      gpu.ring.note_return(*batch.slot, {});
      for (Workers::Task& answer : batch.slot->batch.take_answers(true, seconds)) cores_.post(std::move(answer));
      batch.is_running = false;
      batch.slot->is_open = true;
      announce_room();
    });
  }

  void announce_room() {
    for (Workers::Task& task : std::exchange(waiting_for_room_, {})) cores_.post(std::move(task));
  }

  const Hardware hardware_;
  ModelTime& time_;
  ModelCores& cores_;
  std::deque<Gpu> gpus_;
  Workers::Tasks waiting_for_room_;
  bool has_started_ = false;
};

// Only one may exist at a time.
struct ModelMachine {
  using Cores = ModelCores;
  using Gpus = ModelGpus;

  struct Clock {
    using duration = std::chrono::nanoseconds;
    using time_point = std::chrono::time_point<Clock, duration>;
    static time_point now() { return time_point(duration(static_cast<int64_t>(current->time.now() * 1e9))); }
  };

  explicit ModelMachine(const Hardware& its_hardware) : hardware(its_hardware) { current = this; }

  static SliceResult hash(const CpuKernel& /*kernel*/, const Slice& slice) {
    current->cores.spend(slice.input.size / current->hardware.core_rate);
    return {};
  }

  void advance() {
    time.run_next_event();
    gpus.launch_closed_batches();
  }

  static inline ModelMachine* current = nullptr;

  const Hardware hardware;
  ModelTime time;
  ModelCores cores{time, hardware.cores};
  ModelGpus gpus{hardware, time, cores};
};

}  // namespace hopsum::test
