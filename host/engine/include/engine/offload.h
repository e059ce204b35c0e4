#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "engine/executor.h"

namespace hopsum {

struct DeviceStatus {
  std::string name, description;
  std::string fault;  // empty while it is in service
};

struct OffloadStatistics {
  std::vector<DeviceStatus> devices;
  std::string why_none;  // if no device was found
  uint64_t batches = 0, batch_bytes = 0, batch_capacity_bytes = 0;
  uint64_t pool_bytes = 0, pool_bytes_in_use = 0;
  std::chrono::nanoseconds gathering{}, on_device{}, verifying{};
};

// Gathers slices into pinned batches, and runs them on GPUs.
//
// Each GPU has a ring of slots: a staging buffer, a queue on the device and a thread that waits on it. So one batch is
// being filled while another is copied in and a third is hashed. Only workers lease room in a slot, and only while they
// read into it: a slow client holds none. A device that fails keeps its buffers, and its slices are handed back.
class Offload : public std::enable_shared_from_this<Offload> {
  struct Slot;
  struct Entry;

 public:
  // A partly filled batch leaves after kQuietDelay with no new slice if its GPU is idle, and after kMaxDelay anyway.
  static constexpr std::chrono::milliseconds kQuietDelay{2}, kMaxDelay{15};

  // None of these is called under this object's lock, or after stop() returns.
  struct Hooks {
    std::function<void(Slice, SliceResult)> finish;
    std::function<void(Slice)> redo;
    std::function<void()> room_changed;
  };

  struct Lease {
    Slot* slot;
    Entry* entry;
  };

  // Looks for devices in the background.
  static std::shared_ptr<Offload> start(const EngineOptions& options, Hooks hooks);

  // Waits for the batches under way; a hung device's threads are left behind.
  void stop();

  void wait_until_started();
  bool in_service() const { return in_service_ > 0; }
  size_t pool_bytes() const { return pool_bytes_; }
  OffloadStatistics statistics() const;

  // Room for `slice` in a batch that is being filled or, if `may_begin_batch`, in a new one.
  std::optional<Lease> lease(const Slice& slice, bool may_begin_batch);

  // Reads the slice into its room. It comes back through a hook.
  void fill(Lease lease, Slice slice);

 private:
  using Clock = std::chrono::steady_clock;

  struct Gpu {
    std::shared_ptr<Device> device;
    DeviceStatus status;
    int running = 0;  // batches
    bool ready = false;
  };

  struct Entry {
    size_t offset = 0;
    Slice slice;  // its input is the copy in the staging buffer
    std::exception_ptr read_error;
  };

  struct Slot {
    enum class State { kStarting, kFree, kGathering, kSealed, kOnDevice, kFinishing, kAbandoned };

    Gpu* gpu = nullptr;
    std::shared_ptr<Buffer> staging;
    State state = State::kStarting;
    std::shared_ptr<const Parameters> parameters;
    bool is_leaves = false;
    std::deque<Entry> entries;
    size_t size = 0, cost = 0;
    int filling = 0;
    Clock::time_point begun, last_filled, launched;
    std::condition_variable changed;
    std::thread thread;
    bool exited = false;
  };

  Offload(EngineOptions options, Hooks hooks) : options_(std::move(options)), hooks_(std::move(hooks)) {}

  void supervise();
  void add_devices(const DeviceSurvey& survey);
  void abandon_hung_slots(std::unique_lock<std::mutex>& lock);
  void serve(Slot& slot, bool tests_device);
  std::unique_ptr<DeviceQueue> open_slot(Slot& slot, bool tests_device, std::unique_lock<std::mutex>& lock);
  bool wait_for_batch(Slot& slot, std::unique_lock<std::mutex>& lock);
  void run_batch(Slot& slot, DeviceQueue& queue, std::unique_lock<std::mutex>& lock);
  void hand_back(std::deque<Entry>& entries, const std::string& backend, std::optional<ByteView> output);
  void retire(Gpu& gpu, const std::string& fault, std::unique_lock<std::mutex>& lock);
  void wake_all();

  const EngineOptions options_;
  const Hooks hooks_;
  std::atomic<int> in_service_ = 0;
  std::atomic<size_t> pool_bytes_ = 0;
  std::thread supervisor_;

  mutable std::mutex mutex_;  // guards all below
  std::condition_variable changed_;
  std::list<Gpu> gpus_;
  std::list<Slot> slots_;
  OffloadStatistics statistics_;
  bool surveyed_ = false, stopping_ = false;
};

// Bytes of a batch's buffers that one message takes beyond its own.
size_t batch_item_overhead(const Parameters& parameters);

}  // namespace hopsum
