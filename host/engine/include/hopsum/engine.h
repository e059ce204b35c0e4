#pragma once

#include <chrono>

#include "hopsum/device.h"
#include "hopsum/operation.h"

namespace hopsum {

enum class Backend {
  kAuto,  // the CPU starts at once, and GPUs join where that is faster
  kCpu,
  kGpu,  // whole leaves and batches go to GPUs or fail
};

struct EngineOptions {
  Backend backend = Backend::kAuto;
  unsigned threads = 0;            // 0: as many as the affinity mask and the cgroup quota allow
  DeviceFinder find_devices = {};  // hopsum::cuda::find_devices, to use GPUs

  // Under kAuto, all GPUs start once the work left would outlast their start. If set, once this many bytes have been
  // queued. With kNever, only a GPU that holds some input is touched.
  std::optional<uint64_t> gpu_start_bytes = {};
  static constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();

  // Under kGpu, the engine is made even if every GPU is busy or out of memory for now.
  bool tolerates_busy_gpus = false;

  // The most pinned memory for input from the host, over all GPUs. Each can use 144 MiB, and needs 15.
  size_t staging_limit = std::numeric_limits<size_t>::max();

  // The share of every GPU batch that the CPU recomputes before any of it is used; at least eight items.
  double verify_share = 1.0 / 256;

  // A GPU that takes this long over one batch is taken out of service. Nothing waits longer for GPUs to be found.
  std::chrono::milliseconds gpu_timeout{30'000};

  // Hears why a GPU was refused, taken out of service or unable to do a batch. Called on any thread; it must not call
  // the engine.
  std::function<void(const std::string&)> on_gpu_fault = {};

  const CpuKernel* kernel = &best_cpu_kernel();

  // Counts the caller as one of the threads, for a program that spends its time in `wait`.
  bool caller_works = false;
};

struct DeviceStatus {
  std::string name, description;
  std::string fault;  // empty while it is in service
};

struct EngineStatus {
  std::vector<DeviceStatus> devices;  // the CPU, then each GPU that has started or failed to
  std::string why_no_gpu;
  bool is_starting_gpus = false;
  bool can_serve = true;  // false while the back end is the GPU and none is in service

  // Totals since the engine was made, and then what is in hand now.
  Usage usage;
  uint64_t batches = 0, batch_bytes = 0, batch_capacity_bytes = 0, gpu_faults = 0;
  std::chrono::nanoseconds queued{}, gathering{}, on_device{}, verifying{};
  uint64_t queued_slices = 0, pinned_bytes = 0, pinned_bytes_in_use = 0;
};

class BufferPool;
class IoTasks;
class SliceRunner;
struct Runtime;

// Hashes on all cores and GPUs. Any number of threads may call one engine at once.
class Engine {
 public:
  // Under Backend::kGpu, throws with the reason unless a GPU passes its known-answer tests.
  explicit Engine(const EngineOptions& options = {});
  virtual ~Engine();

  // These return at once, and throw only for bad arguments.
  Operation start(std::shared_ptr<Source> source, const Parameters& parameters = {}, OperationOptions options = {});
  Operation start(Range range, const Parameters& parameters = {}, OperationOptions options = {});
  OpenOperation open(const Parameters& parameters = {}, OperationOptions options = {});

  // The same for many messages, whose digests it writes one after another. Only `on_done` and `bytes_to_follow` apply.
  Operation start_batch(std::vector<MessageRun> messages, const Parameters& parameters, MutableBytes digests,
                        OperationOptions options = {});

  // These start an operation and wait for it. For a batch, the result's `digest` holds the digests one after another.
  Result hash(ByteView message, const Parameters& parameters = {});
  Result hash_file(const std::string& path, const Parameters& parameters = {});
  Result hash_batch(std::span<const ByteView> messages, const Parameters& parameters = {});
  Result hash_runs(std::vector<MessageRun> messages, const Parameters& parameters = {});

  // Hashes a source on the calling thread if it is too small to gain from others. Otherwise it reads none of it.
  std::optional<HashOutput> hash_if_small(const Source& source, const Parameters& parameters = {});

  // Starts every GPU now, unless the back end is the CPU; and waits until each is in service or refused.
  void start_gpus();
  void wait_for_gpus();

  // Runs other work on a thread whose current device is `gpu`, or any in service, and waits for it. If it fails, it
  // is run on another GPU or this throws. A DeviceFault or an overrun also takes that GPU out of service. The work owns
  // all that it uses, since it may then still be running.
  void run_on_gpu(std::function<void(int gpu)> work, std::optional<int> gpu = {});

  const EngineOptions& options() const;  // with the number of threads filled in
  EngineStatus status() const;

  // Ends the work that is under way, and all later work, with ErrorKind::kCancelled. It does not wait.
  void cancel();
  void check_not_cancelled() const;

  // The bytes of input that have been dealt with. A job adds what it passes over, and takes off what it hashes twice.
  uint64_t done_bytes() const;
  void count_done(int64_t bytes);

  // These run other work on the engine's threads. A task must not throw, nor wait for other tasks.
  void post(std::function<void()> task);
  void work_until(const std::function<bool()>& is_done);                 // which only a task may make true
  void for_each(size_t count, const std::function<void(size_t)>& work);  // waits, and rethrows what `work` threw

  // For any thread. A task that sleeps in this way leaves its core to other tasks.
  void sleep_until(std::chrono::steady_clock::time_point time);

  // For code that feeds the engine: its buffers, how many slices keep it busy, and how many of those are on the way to
  // distant daemons.
  BufferPool& buffers();
  size_t slices_at_once() const;
  size_t slices_in_transit() const;

  // Before any work, puts daemons in the place of this machine's cores and GPUs.
  void use_daemons(const std::function<std::unique_ptr<SliceRunner>(Runtime&)>& connect);
  bool uses_daemons() const;

 private:
  friend IoTasks;

  bool is_too_small_to_share(uint64_t size) const;

  std::unique_ptr<Runtime> runtime_;
};

}  // namespace hopsum
