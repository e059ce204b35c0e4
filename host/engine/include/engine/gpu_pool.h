#pragma once

#include "engine/gpu_batch.h"
#include "hopsum/engine.h"

namespace hopsum {

// Starts, times and retires GPUs, and runs batches on them. Thread-safe.
//
// Each GPU has a ring of slots: a batch, a queue on the device and a thread that waits on it. So one batch is being
// filled while another is copied in and a third is hashed. A device that fails keeps its buffers. The threads share
// ownership of the pool, since one that hangs in the driver outlives stop().
class GpuPool : public std::enable_shared_from_this<GpuPool> {
  struct Slot;

 public:
  struct Lease {
    Slot* slot;
    std::shared_ptr<GpuBatch::Entry> entry;
  };

  GpuPool(EngineOptions options, Workers& workers) : options_(std::move(options)), workers_(workers) {}

  void start_all();
  void wait_until_started();
  void require_one();  // throws with the reasons if none is left

  // Nothing is posted or reported after this.
  void stop();

  unsigned in_service() const { return in_service_; }
  uint64_t pinned_bytes() const { return pinned_bytes_; }
  void describe(EngineStatus& status) const;

  // Puts the slice in a batch, as GpuBatch::add does, if there is room now; `fill` must follow. A slice that can go
  // nowhere else gives `when_room`, which is posted when it is worth trying again: a GPU is then started for it if need
  // be, and this throws if none can ever take it.
  std::optional<Lease> reserve(Slice& slice, const GpuBatch::Answer& answer, Workers::Task when_room = nullptr);
  void fill(const Lease& lease, Range input);

  // The bytes that the GPU which would get this slice has yet to hash.
  uint64_t backlog_for(const Slice& slice);

  // Lets partly filled batches leave as soon as their GPU has nothing else to do.
  void expect_no_more();

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Gpu {
    std::shared_ptr<Device> device;
    DeviceStatus status;
    enum class State { kUnopened, kStarting, kInService, kRetired } state = State::kUnopened;
    int running = 0;  // batches
    Clock::time_point last_return = {};
  };

  // A thread that calls the driver. Each call has a deadline, after which the thread is given up on.
  struct Slot {
    Gpu* gpu = nullptr;  // null for the one that finds the devices
    GpuBatch batch;
    std::thread thread = {};
    Clock::time_point deadline = Clock::time_point::max(), begun = {};
    size_t reserved = 0;  // bytes of the batch
    int filling = 0;
    bool is_open = false;  // to more slices
    bool expects_more = false, is_abandoned = false, has_exited = false;
  };

  void survey();
  void find_devices(Slot& slot);
  void open(Gpu& gpu);
  void launch(Slot& slot, std::function<void()> work);
  void watch();
  void serve(Slot& slot, bool tests_device);
  Workers::Tasks run_batch(Slot& slot, DeviceQueue& queue, Lock& lock);
  template <class Work>
  void attempt(Slot& slot, Lock& lock, const Work& work);
  void timed(Slot& slot, Clock::duration limit, const std::function<void()>& work);
  void retire(Gpu& gpu, const char* fault);
  void announce(Workers::Tasks answers = {});
  bool is_starting() const;
  Slot* slot_for(const Slice& slice, std::optional<int> ordinal);
  uint64_t backlog_of(const Gpu& gpu) const;
  void prepare_for(std::optional<int> ordinal);

  const EngineOptions options_;
  Workers& workers_;
  std::atomic<unsigned> in_service_ = 0;
  std::atomic<uint64_t> pinned_bytes_ = 0;

  mutable std::mutex mutex_;  // guards all below
  std::condition_variable changed_, stopped_;
  std::thread watchdog_;
  std::list<Gpu> gpus_;
  std::list<Slot> slots_;
  Workers::Tasks waiting_for_room_;
  EngineStatus totals_;
  size_t batch_capacity_ = 0;
  bool wants_all_ = false, is_surveyed_ = false, stopping_ = false;
};

}  // namespace hopsum
