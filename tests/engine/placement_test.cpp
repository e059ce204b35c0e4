// The placement policy against modelled machines, in the model's own time.
#include "engine/placement.h"

#include <deque>
#include <queue>

#include "helpers/support.h"

namespace hopsum::test {
namespace {

struct Machine {
  unsigned cores, gpus;
  double core_rate, staging_rate, gpu_rate;
  double disk_rate;  // 0 for cached data
  bool is_warm;      // its GPUs have started, as in a daemon
};

// One message, by the dispatcher's and the pool's rules: a window, an ordered fold, and six batches for each GPU.
class Model {
 public:
  Model(const Machine& machine, Backend backend, size_t slices, const Placement& placement)
      : machine_(machine),
        backend_(backend),
        placement_(placement),
        is_done_(slices),
        gpus_(machine.gpus),
        idle_(machine.cores) {}

  const Placement& placement() const { return placement_; }

  double seconds() {
    if (backend_ == Backend::kGpu || (machine_.is_warm && backend_ == Backend::kAuto)) start_gpus();
    for (size_t slice = 0; machine_.disk_rate > 0 && slice < is_done_.size(); slice += kReadSlices)
      after((slice + kReadSlices) * kMiB / machine_.disk_rate, [this] { delivered_ += kReadSlices; });
    if (machine_.disk_rate == 0) delivered_ = is_done_.size();
    while (folded_ < is_done_.size()) {
      while (dispatch()) {
      }
      const Event event = events_.top();
      events_.pop();
      now_ = event.time;
      event.happen();
      while (folded_ < is_done_.size() && is_done_[folded_]) ++folded_;
      launch_due();
    }
    return now_;
  }

  bool has_started_gpus = false;

 private:
  static constexpr size_t kBatchSlices = 24, kReadSlices = 16;
  static constexpr double kLatency = 0.0004;

  struct Event {
    double time;
    std::function<void()> happen;
    bool operator<(const Event& other) const { return time > other.time; }
  };
  struct Batch {
    std::vector<size_t> slices;
    int filling = 0;
    bool is_open = true, is_running = false, expects_more = false;
    double begun = 0;
  };
  struct Gpu {
    std::array<Batch, 6> batches;
    int running = 0;
    double bus_free = 0, last_return = 0;
  };

  void after(double delay, std::function<void()> happen) { events_.push({now_ + delay, std::move(happen)}); }

  void start_gpus() {
    has_started_gpus = true;
    if (machine_.is_warm || machine_.gpus == 0) {
      in_service_ = machine_.gpus;
      return;
    }
    --idle_;
    after(Placement::kGpuStartSeconds, [this] {
      ++idle_;
      in_service_ = machine_.gpus;
    });
  }

  bool dispatch() {
    const size_t window = placement_.window(in_service_, in_service_ * 6 * kBatchSlices * kMiB);
    const size_t issued = std::min({folded_ + window, delivered_, is_done_.size()});
    if (next_ >= issued || idle_ == 0) return false;
    const auto [room, backlog] = find_room();
    const Load load{(is_done_.size() - next_ - 1) * kMiB,
                    machine_.disk_rate,
                    false,
                    issued - next_ - 1,
                    idle_ - 1,
                    in_service_,
                    (backlog + 1) * kMiB};
    if (backend_ == Backend::kAuto && !has_started_gpus && placement_.should_start_gpus(load)) {
      start_gpus();
      return true;
    }
    const bool wants_gpu = backend_ == Backend::kGpu || (backend_ == Backend::kAuto && placement_.prefers_gpu(load));
    Batch* batch = wants_gpu && in_service_ > 0 ? room : nullptr;
    if (batch == nullptr && backend_ == Backend::kGpu) return false;
    batch != nullptr ? stage(*batch, next_++) : hash(next_++);
    for (Gpu& gpu : gpus_) {
      for (Batch& each : gpu.batches) each.expects_more = &each == batch && next_ < issued;
    }
    launch_due();
    return true;
  }

  // A batch, and the slices that its GPU holds.
  std::pair<Batch*, size_t> find_room() {
    Batch* empty = nullptr;
    size_t least_held = SIZE_MAX;
    for (Gpu& gpu : gpus_) {
      size_t held = 0;
      for (const Batch& batch : gpu.batches) held += batch.slices.size();
      for (Batch& batch : gpu.batches) {
        if (batch.slices.size() == kBatchSlices) batch.is_open = false;
        if (batch.is_open && !batch.slices.empty()) return {&batch, held};
        if (!batch.is_open || held >= least_held) continue;
        empty = &batch;
        least_held = held;
      }
    }
    return {empty, empty != nullptr ? least_held : 0};
  }

  void hash(size_t slice) {
    --idle_;
    after(kMiB / machine_.core_rate, [this, slice] {
      placement_.note_hashed(kMiB, kMiB / machine_.core_rate);
      is_done_[slice] = true;
      ++idle_;
    });
  }

  void stage(Batch& batch, size_t slice) {
    --idle_;
    ++batch.filling;
    if (batch.slices.empty()) batch.begun = now_;
    batch.slices.push_back(slice);
    after(kMiB / machine_.staging_rate, [this, &batch] {
      placement_.note_staged(kMiB, kMiB / machine_.staging_rate);
      --batch.filling;
      ++idle_;
    });
  }

  void launch_due() {
    for (Gpu& gpu : gpus_) {
      for (Batch& batch : gpu.batches) {
        if (batch.slices.empty() || batch.is_running) continue;
        if (!batch.expects_more && (gpu.running == 0 || gpu.last_return > batch.begun)) batch.is_open = false;
        if (!batch.is_open && batch.filling == 0) launch(gpu, batch);
      }
    }
  }

  void launch(Gpu& gpu, Batch& batch) {
    batch.is_running = true;
    ++gpu.running;
    gpu.bus_free = std::max(gpu.bus_free, now_) + batch.slices.size() * kMiB / machine_.gpu_rate;
    after(gpu.bus_free + kLatency - now_, [this, &gpu, &batch, launched = now_] {
      placement_.note_offloaded(batch.slices.size() * kMiB,
                                now_ - std::max(launched, std::exchange(gpu.last_return, now_)));
      for (const size_t slice : batch.slices) is_done_[slice] = true;
      --gpu.running;
      batch = {};
    });
  }

  const Machine machine_;
  const Backend backend_;
  Placement placement_;
  std::vector<bool> is_done_;
  std::vector<Gpu> gpus_;
  std::priority_queue<Event> events_;
  double now_ = 0;
  size_t delivered_ = 0, next_ = 0, folded_ = 0;
  unsigned idle_, in_service_ = 0;
};

void expect_auto_keeps_up(const Machine& machine, const Placement& after_a_job, size_t slices) {
  const Placement fresh(machine.cores);
  const auto seconds = [&](Backend backend, const Placement& placement) {
    return Model(machine, backend, slices, placement).seconds();
  };
  SCOPED_TRACE(::testing::Message() << machine.core_rate << " a core, " << machine.gpu_rate << " a GPU, "
                                    << (machine.is_warm ? "warm" : "cold") << ", disk " << machine.disk_rate << ", "
                                    << slices << " MiB");
  const double cpu = seconds(Backend::kCpu, fresh);
  const double best = machine.gpus > 0 ? std::min(cpu, seconds(Backend::kGpu, fresh)) : cpu;
  if (machine.is_warm) {
    EXPECT_GE(best / seconds(Backend::kAuto, after_a_job), 0.95);
    // A daemon's first job has no rates yet to trust a GPU by.
    EXPECT_GE(cpu / seconds(Backend::kAuto, fresh), 0.95);
  } else {
    // Only starting a GPU can show that feeding it is slower than hashing.
    const double wasted = machine.staging_rate < machine.core_rate ? Placement::kGpuStartSeconds / machine.cores : 0;
    EXPECT_GE((best + wasted) / seconds(Backend::kAuto, fresh), 0.95);
  }
}

class ModelledMachine : public ::testing::TestWithParam<std::tuple<unsigned, unsigned>> {};
INSTANTIATE_TEST_SUITE_P(CoresAndCards, ModelledMachine,
                         ::testing::Combine(::testing::Values(2, 16, 128), ::testing::Values(0, 1, 8)));

TEST_P(ModelledMachine, AutoKeepsUpWithTheBetterOfCpuAndGpu) {
  const auto [cores, gpus] = GetParam();
  // Slow and fast cores on PCIe 5, fast ones on PCIe 3, and cores that copy no faster than they hash.
  for (const auto& [core, staging, bus] :
       {std::array{2e9, 9e9, 50e9}, {6e9, 11e9, 50e9}, {6e9, 11e9, 12e9}, {7e9, 5e9, 25e9}}) {
    Model earlier({cores, gpus, core, staging, bus, 0, true}, Backend::kAuto, 4096, Placement(cores));
    earlier.seconds();
    for (const double disk : {0.0, 0.5e9}) {
      for (const bool is_warm : {false, true}) {
        for (const size_t slices : {4, 32, 256, 1024, 4096, 16384, 100'000})
          expect_auto_keeps_up({cores, gpus, core, staging, bus, disk, is_warm}, earlier.placement(), slices);
      }
    }
  }
}

TEST(Placement, StartsNoGpuThatWouldComeTooLateOrWaitForTheDisk) {
  const auto starts = [](double disk_rate, size_t slices) {
    Model model({2, 1, 5e9, 11e9, 50e9, disk_rate, false}, Backend::kAuto, slices, Placement(2));
    model.seconds();
    return model.has_started_gpus;
  };
  EXPECT_FALSE(starts(0, 2048));
  EXPECT_FALSE(starts(2e9, 100'000));
  EXPECT_TRUE(starts(0, 100'000));
}

TEST(Placement, LeavesNoCoreIdleForAGpusSake) {
  const Placement placement(4);
  Load load{.bytes_left = uint64_t{1} << 40, .slices_waiting = 3, .idle_cores = 3, .gpus = 1};
  EXPECT_FALSE(placement.prefers_gpu(load));
  load.idle_cores = 0;
  EXPECT_TRUE(placement.prefers_gpu(load));
}

}  // namespace
}  // namespace hopsum::test
