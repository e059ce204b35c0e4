#pragma once

#include <chrono>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string>

#include "hopsum/device.h"
#include "hopsum/hasher.h"

namespace hopsum {

enum class Backend {
  kAuto,  // the CPU starts at once, and GPUs join when they are ready
  kCpu,
  kGpu,  // whole leaves and batches go to GPUs or fail
};

struct EngineOptions {
  Backend backend = Backend::kAuto;
  unsigned threads = 0;            // 0: as many as the affinity mask and the cgroup quota allow
  DeviceFinder find_devices = {};  // hopsum::cuda::find_devices, to use GPUs

  // Under kAuto, GPUs start once this many bytes have been queued. Starting one costs more than a small input does.
  uint64_t gpu_start_bytes = uint64_t{256} << 20;

  // The most pinned memory, over all GPUs. Each can use 144 MiB, and needs 15.
  size_t staging_limit = std::numeric_limits<size_t>::max();

  // The share of every GPU batch that the CPU recomputes before any of it is used; at least eight items.
  double verify_share = 1.0 / 256;

  // A GPU that takes this long over one batch is taken out of service.
  std::chrono::milliseconds gpu_timeout{30'000};

  // Hears why a GPU was refused or taken out of service. Called on any thread.
  std::function<void(const std::string&)> on_gpu_fault = {};

  const CpuKernel* kernel = &best_cpu_kernel();
};

// How many bytes each back end hashed: "cpu", "gpu0" and so on. Holes count as "zeros", and the leaves of ready-made
// chaining values as "supplied".
using Usage = std::map<std::string, uint64_t, std::less<>>;

struct Result {
  Bytes digest;
  uint64_t size = 0;  // of the input
  Usage usage;
};

class Executor;

// Hashes on all cores and GPUs. Any number of threads may call one engine at once.
class Engine {
 public:
  // Under Backend::kGpu, throws with the reason unless a GPU passes its known-answer tests.
  explicit Engine(const EngineOptions& options = {});
  virtual ~Engine();

  Result hash(ByteView message, const Parameters& parameters = {});

  // Reads a file, a device or a pipe to its end. Throws if a file changes meanwhile.
  Result hash_file(const std::string& path, const Parameters& parameters = {});

  // The result's `digest` holds the digests one after another.
  Result hash_batch(std::span<const ByteView> messages, const Parameters& parameters = {});

 protected:
  explicit Engine(std::unique_ptr<Executor> executor);

  std::unique_ptr<Executor> executor_;
};

}  // namespace hopsum
