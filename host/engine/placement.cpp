#include "engine/placement.h"

#include <algorithm>

namespace hopsum {
namespace {

// The rates to assume until they are measured. These are of a fast core and of PCIe 3, so they favour the CPU.
constexpr double kCoreRate = 10e9, kGpuRate = 10e9;

constexpr double kLaunchSeconds = 0.0005;

// Fast cores compete with the bus for memory, and leave the final node more to catch up on after a late slice. So a GPU
// needs a larger margin beside them. If the cores hash at this rate for each GPU, a slice must be back from the GPU in
// half of the time that is left.
constexpr double kCrowdedRate = 40e9;

constexpr double kRateMemory = 256 << 20;
constexpr uint64_t kRetryAfter = uint64_t{8} << 30;
constexpr size_t kMaxWindow = 8192;

}  // namespace

void Placement::Rate::add(uint64_t more_bytes, double more_seconds) {
  const double kept = kRateMemory / (kRateMemory + more_bytes);
  bytes = bytes * kept + more_bytes;
  seconds = seconds * kept + more_seconds;
}

void Placement::note_hashed(uint64_t bytes, double seconds) {
  hashed_.add(bytes, seconds);
  hashed_since_staging_ += bytes;
  // Forget the staging rate now and then, or one slow measurement would keep the GPUs unused for good.
  if (hashed_since_staging_ > kRetryAfter) staged_ = {};
}

void Placement::note_staged(uint64_t bytes, double seconds) {
  staged_.add(bytes, seconds);
  hashed_since_staging_ = 0;
}

double Placement::core_rate() const { return hashed_.value_or(kCoreRate); }
double Placement::gpu_rate() const { return offloaded_.value_or(kGpuRate); }

// How long the cores need for the rest of the work, or 0 if the cores are not the bottleneck.
double Placement::seconds_left_on_cores(const Load& load) const {
  const double rate = cores_ * core_rate();
  const bool keep_up = load.slices_waiting <= load.idle_cores || (load.supply_rate > 0 && load.supply_rate < rate);
  return keep_up ? 0 : (load.bytes_left + std::min<uint64_t>(load.bytes_left, kSliceSize)) / rate;
}

// Starting also takes one core away from hashing.
bool Placement::should_start_gpus(const Load& load) const {
  return seconds_left_on_cores(load) > kGpuStartSeconds * (1 + 1.0 / cores_);
}

bool Placement::prefers_gpu(const Load& load) const {
  if (load.gpus == 0 || (!load.is_pinned && staged_.value_or(2 * core_rate()) < 1.05 * core_rate())) return false;
  const double seconds_in_window = 0.75 * kMaxWindow * kSliceSize / (cores_ * core_rate());
  // The measured rate already includes the time to launch.
  const double seconds_away = std::max(kLaunchSeconds, load.gpu_backlog / gpu_rate());
  const double margin = 1 + cores_ * core_rate() / (load.gpus * kCrowdedRate);
  return seconds_away < std::min(seconds_left_on_cores(load) / margin, seconds_in_window);
}

// Results are folded in order, so the cores need enough slices to stay busy while an earlier one is on a GPU.
size_t Placement::window(unsigned gpus, uint64_t batch_bytes) const {
  const double seconds_away = gpus == 0 ? 0 : kLaunchSeconds + 2.0 * batch_bytes / gpus / gpu_rate();
  const double bytes = gpus == 0 ? 0 : 2.0 * batch_bytes + seconds_away * cores_ * core_rate();
  return size_t{4} * cores_ + static_cast<size_t>(std::min<double>(bytes / kSliceSize, kMaxWindow));
}

}  // namespace hopsum
