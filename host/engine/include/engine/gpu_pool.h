#pragma once

#include "engine/driver_threads.h"
#include "engine/gpu_ring.h"
#include "hopsum/engine.h"

namespace hopsum {

// Finds, starts and retires GPUs, and runs batches on them. Thread-safe.
//
// Each GPU has two services, and each starts when it is first needed. One takes input from the host, and has large
// buffers for it. The other takes resident input, and needs none. The threads share ownership of the pool, since one
// that hangs in the driver outlives stop().
class GpuPool : public std::enable_shared_from_this<GpuPool> {
 public:
  struct Lease {
    GpuRing* ring;
    GpuRing::Slot* slot;
    std::shared_ptr<GpuBatch::Entry> entry;
  };

  enum class Input { kFromHost, kResident };

  GpuPool(EngineOptions options, Workers& workers)
      : options_(std::move(options)), workers_(workers), threads_(options_.gpu_timeout / 8) {}

  // Starts this service on every GPU. Where that fails for now, it is tried again every few seconds.
  void start_all(Input input);
  void wait_until_started();

  // Nothing is posted or reported after this.
  void stop();

  // These count only the services that take input from the host.
  unsigned in_service() const { return in_service_; }
  uint64_t pinned_bytes() const { return pinned_bytes_; }

  void describe(EngineStatus& status) const;

  // Throws, with the reasons, unless a GPU is in service. With `busy_will_do`, a GPU that is only busy counts too.
  void require_one(bool busy_will_do) const;

  // If there is room now, puts the slice in a batch as GpuBatch::add does. The caller must then call `fill`.
  // If only a GPU can take the slice, pass `when_room`, which is posted when it is worth trying again. A GPU is then
  // started if needed, and this throws if no GPU can take the slice.
  std::optional<Lease> reserve(Slice& slice, const GpuBatch::Answer& answer, Workers::Task when_room = nullptr);
  void fill(const Lease& lease, Range input);

  // The bytes that the GPU which would get this slice has yet to hash.
  uint64_t backlog_for(const Slice& slice);

  // Lets partly filled batches be launched as soon as their GPU has room.
  void expect_no_more();

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  using Timed = DriverThreads::Timed;

  struct Gpu;

  struct Service {
    // In order of readiness. kBusy means that the service could not start, for a reason that may pass.
    enum class State { kBusy, kUnopened, kStarting, kReady };

    Service(Gpu& its_gpu, Input its_input);

    Gpu& gpu;
    const Input input;
    GpuRing ring;
    State state = State::kUnopened;
    std::string why_busy;
    Clock::time_point failed_at;
    bool failed_last_batch = false;
  };

  struct Gpu {
    explicit Gpu(std::shared_ptr<Device> found) : device(std::move(found)) {}

    Service& service(Input input) { return input == Input::kFromHost ? from_host : resident; }
    const std::string& why_not_in_service() const;
    bool is_ready() const { return !is_retired && std::max(from_host.state, resident.state) == Service::State::kReady; }

    const std::shared_ptr<Device> device;
    Service from_host{*this, Input::kFromHost}, resident{*this, Input::kResident};
    bool is_retired = false;
    std::string why_retired;
  };

  struct Place {
    GpuRing* ring = nullptr;
    GpuRing::Slot* slot = nullptr;
  };

  // Where a slice goes.
  Place place_for(const Slice& slice);
  void prepare_for(const Slice& slice);

  // The life of a GPU, in gpu_lifetime.cpp.
  void survey();
  void find_devices(const Timed& timed);
  void open(Service& service);
  void start(Service& service, const Timed& timed);
  void add_slot(Service& service, GpuQueue& queue);
  void serve(Service& service, GpuRing::Slot& slot, GpuQueue& queue, const Timed& timed);
  void run_batch(Service& service, GpuRing::Slot& slot, DeviceQueue& queue, const Timed& timed, Lock& lock);
  template <class Work>
  std::optional<std::string> attempt(Gpu& gpu, Lock& lock, const Work& work);
  void mark_busy(Service& service, const std::string& why);
  void retire(Gpu& gpu, const std::string& fault);
  void report(const Gpu& gpu, const char* what, const std::string& why) noexcept;
  void announce(Workers::Tasks answers = {});

  bool is_starting() const;
  bool is_wanted_everywhere(Input input) const { return wanted_everywhere_[static_cast<size_t>(input)]; }

  const EngineOptions options_;
  Workers& workers_;
  DriverThreads threads_;
  std::atomic<unsigned> in_service_ = 0;
  std::atomic<uint64_t> pinned_bytes_ = 0;
  std::atomic<bool> has_slots_ = false;

  mutable std::mutex mutex_;  // guards all below
  std::condition_variable changed_;
  std::list<Gpu> gpus_;
  Workers::Tasks waiting_for_room_;
  EngineStatus totals_;
  size_t host_slots_ = 0, batch_capacity_ = 0, promised_bytes_ = 0;  // of staging memory
  std::array<bool, 2> wanted_everywhere_ = {};                       // for each Input
  bool is_surveying_ = false, is_surveyed_ = false, stopping_ = false;
};

}  // namespace hopsum
