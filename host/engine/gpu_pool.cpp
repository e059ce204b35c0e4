#include "engine/gpu_pool.h"

#include <algorithm>
#include <utility>

#include "engine/gpu_checks.h"

namespace hopsum {
namespace {

using namespace std::chrono_literals;

constexpr size_t kSlotsPerGpu = 3;
constexpr size_t kMaxBatchSize = size_t{48} << 20;  // 6,144 threads
constexpr size_t kMinBatchSize = size_t{5} << 20;
constexpr auto kMinStartTimeout = 2min;  // it may include compiling PTX for a newer GPU
constexpr auto kStopTimeout = 2s;

}  // namespace

void GpuPool::start_all() {
  const Lock lock(mutex_);
  wants_all_ = true;
  survey();
  for (Gpu& gpu : gpus_) open(gpu);
}

void GpuPool::wait_until_started() {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return !is_starting(); });
}

void GpuPool::require_one() {
  const Lock lock(mutex_);
  prepare_for(std::nullopt);
}

bool GpuPool::is_starting() const {
  return (!slots_.empty() && !is_surveyed_) ||
         std::ranges::any_of(gpus_, [](const Gpu& gpu) { return gpu.state == Gpu::State::kStarting; });
}

void GpuPool::stop() {
  Lock lock(mutex_);
  stopping_ = true;
  stopped_.notify_all();
  changed_.notify_all();
  const auto is_gone = [](const Slot& slot) { return slot.has_exited || slot.is_abandoned; };
  changed_.wait_for(lock, kStopTimeout, [&] { return std::ranges::all_of(slots_, is_gone); });
  for (Slot& slot : slots_) {
    if (!slot.has_exited) slot.thread.detach();
  }
  lock.unlock();
  for (Slot& slot : slots_) {
    if (slot.thread.joinable()) slot.thread.join();
  }
  if (watchdog_.joinable()) watchdog_.join();
}

void GpuPool::describe(EngineStatus& status) const {
  const Lock lock(mutex_);
  status = totals_;
  for (const Gpu& gpu : gpus_) {
    if (gpu.state >= Gpu::State::kInService) status.devices.push_back(gpu.status);
  }
  status.is_starting_gpus = is_starting();
  status.pinned_bytes = pinned_bytes_;
  status.pinned_bytes_in_use = 0;
  for (const Slot& slot : slots_) status.pinned_bytes_in_use += slot.reserved;
}

std::optional<GpuPool::Lease> GpuPool::reserve(Slice& slice, const GpuBatch::Answer& answer, Workers::Task when_room) {
  const Memory memory = slice.input.memory();
  const std::optional<int> ordinal = memory.is_on_device() ? std::optional(memory.gpu) : std::nullopt;
  const Lock lock(mutex_);
  if (when_room) prepare_for(ordinal);
  Slot* slot = slot_for(slice, ordinal);
  if (slot == nullptr) {
    if (when_room) waiting_for_room_.push_back(std::move(when_room));
    return std::nullopt;
  }
  // An empty batch throws for a slice that it cannot hold.
  if (!when_room && !slot->batch.has_room_for(slice)) return std::nullopt;
  if (slot->batch.is_empty()) slot->begun = Clock::now();
  Lease lease{slot, slot->batch.add(slice, answer)};
  slot->reserved = slot->batch.size();
  slot->expects_more = true;
  ++slot->filling;
  return lease;
}

uint64_t GpuPool::backlog_for(const Slice& slice) {
  if (in_service_ == 0) return 0;
  const Lock lock(mutex_);
  const Slot* slot = slot_for(slice, std::nullopt);
  return slot != nullptr ? backlog_of(*slot->gpu) : 0;
}

uint64_t GpuPool::backlog_of(const Gpu& gpu) const {
  uint64_t bytes = 0;
  for (const Slot& slot : slots_) bytes += slot.gpu == &gpu ? slot.reserved : 0;
  return bytes;
}

// The batch being gathered for such slices, or else an empty one on the least busy GPU.
GpuPool::Slot* GpuPool::slot_for(const Slice& slice, std::optional<int> ordinal) {
  Slot *gathering = nullptr, *empty = nullptr;
  for (Slot& slot : slots_) {
    if (!slot.is_open || slot.gpu->state != Gpu::State::kInService) continue;
    if (ordinal && *ordinal != slot.gpu->device->ordinal()) continue;
    if (slot.batch.is_empty()) {
      if (empty == nullptr || backlog_of(*slot.gpu) < backlog_of(*empty->gpu)) empty = &slot;
    } else if (gathering == nullptr && slot.batch.suits(slice) && slot.batch.has_room_for(slice)) {
      gathering = &slot;
    } else {
      slot.is_open = !slot.batch.suits(slice) || gathering != nullptr;
      if (std::exchange(slot.expects_more, false) || !slot.is_open) changed_.notify_all();
    }
  }
  return gathering != nullptr ? gathering : empty;
}

// Only a GPU that is needed is opened, since that makes a context on it.
void GpuPool::prepare_for(std::optional<int> ordinal) {
  survey();
  if (!is_surveyed_) return;
  std::string reasons = totals_.why_no_gpu;
  Gpu* best = nullptr;
  for (Gpu& gpu : gpus_) {
    if (ordinal && *ordinal != gpu.device->ordinal()) continue;
    if (gpu.state == Gpu::State::kRetired) {
      reasons += (reasons.empty() ? "" : "; ") + gpu.status.name + ": " + gpu.status.fault;
    } else if (best == nullptr || gpu.state > best->state) {
      best = &gpu;
    }
  }
  if (best == nullptr)
    throw Error(ErrorKind::kUnavailable, "no usable GPU: " + (reasons.empty() ? "that one was not found" : reasons));
  open(*best);
  if (best->state == Gpu::State::kRetired) prepare_for(ordinal);
}

void GpuPool::fill(const Lease& lease, Range input) {
  try {
    if (input.size > 0) std::exchange(input, {}).read(lease.entry->staging.data());
  } catch (...) {
    lease.entry->result.error = std::current_exception();
  }
  const Lock lock(mutex_);
  Slot& slot = *lease.slot;
  if (--slot.filling == 0 && (!slot.is_open || !slot.expects_more || slot.gpu->state == Gpu::State::kRetired))
    changed_.notify_all();
}

void GpuPool::expect_no_more() {
  if (pinned_bytes_ == 0) return;
  const Lock lock(mutex_);
  for (Slot& slot : slots_) {
    if (std::exchange(slot.expects_more, false)) changed_.notify_all();
  }
}

void GpuPool::survey() {
  if (!slots_.empty() || is_surveyed_) return;
  if (options_.backend == Backend::kCpu || !options_.find_devices) {
    totals_.why_no_gpu =
        options_.backend == Backend::kCpu ? "the back end is the CPU" : "this program was built without CUDA";
    is_surveyed_ = true;
    return;
  }
  Slot& slot = slots_.emplace_back(nullptr, GpuBatch(0));
  try {
    slot.has_exited = true;
    watchdog_ = std::thread(&GpuPool::watch, this);
    launch(slot, [this, &slot] { find_devices(slot); });
  } catch (const std::system_error& error) {
    totals_.why_no_gpu = std::string("cannot start a thread: ") + error.what();
    is_surveyed_ = true;
  }
}

// An answer that comes too late for those who waited still serves later work.
void GpuPool::find_devices(Slot& slot) {
  DeviceSurvey found;
  Lock lock(mutex_);
  slot.deadline = Clock::now() + options_.gpu_timeout;
  lock.unlock();
  try {
    found = options_.find_devices();
  } catch (const std::exception& error) {
    found.why_none = error.what();
  }
  lock.lock();
  slot.deadline = Clock::time_point::max();
  is_surveyed_ = true;
  totals_.why_no_gpu = found.why_none;
  const size_t share = options_.staging_limit / std::max<size_t>(found.devices.size(), 1) / kSlotsPerGpu;
  batch_capacity_ = std::clamp(share / kSliceSize * kSliceSize, kMinBatchSize, kMaxBatchSize);
  for (const std::shared_ptr<Device>& device : found.devices) {
    Gpu& gpu = gpus_.emplace_back(Gpu{device, {device->name(), device->description(), ""}});
    if (wants_all_) open(gpu);
  }
  announce();
}

void GpuPool::open(Gpu& gpu) {
  if (gpu.state != Gpu::State::kUnopened || stopping_) return;
  gpu.state = Gpu::State::kStarting;
  if (pinned_bytes_ + kSlotsPerGpu * batch_capacity_ > options_.staging_limit)
    return retire(gpu, "the memory limit leaves no room for its pinned buffers");
  try {
    for (size_t index = 0; index < kSlotsPerGpu; ++index) {
      Slot& slot = slots_.emplace_back(&gpu, GpuBatch(batch_capacity_));
      pinned_bytes_ += batch_capacity_;
      launch(slot, [this, &slot, index] { serve(slot, index == 0); });
    }
  } catch (const std::exception& error) {
    retire(gpu, error.what());
  }
}

void GpuPool::launch(Slot& slot, std::function<void()> work) {
  slot.has_exited = true;  // if there can be no thread
  slot.thread = std::thread([self = shared_from_this(), &slot, work = std::move(work)] {
    work();
    const Lock lock(self->mutex_);
    slot.has_exited = true;
    self->changed_.notify_all();
  });
  slot.has_exited = false;
}

void GpuPool::watch() {
  Lock lock(mutex_);
  while (!stopped_.wait_for(lock, options_.gpu_timeout / 8, [&] { return stopping_; })) {
    for (Slot& slot : slots_) {
      if (slot.is_abandoned || Clock::now() < slot.deadline) continue;
      slot.is_abandoned = true;
      const std::string late = " did not answer within " + std::to_string(options_.gpu_timeout.count()) + " ms";
      if (slot.gpu != nullptr) {
        retire(*slot.gpu, ("it" + late).c_str());
      } else {
        totals_.why_no_gpu = "the driver" + late;
        is_surveyed_ = true;
      }
      announce(slot.batch.take_answers(false, 0));
    }
  }
}

void GpuPool::serve(Slot& slot, bool tests_device) {
  Gpu& gpu = *slot.gpu;
  std::unique_ptr<DeviceQueue> queue;
  Lock lock(mutex_);
  attempt(slot, lock, [&] {
    timed(slot, std::max<Clock::duration>(options_.gpu_timeout, kMinStartTimeout), [&] {
      queue = gpu.device->open_queue(slot.batch.staging());
      if (tests_device) self_test(*queue, slot.batch.staging());
    });
  });
  if (tests_device && gpu.state == Gpu::State::kStarting) {
    gpu.state = Gpu::State::kInService;
    ++in_service_;
  }
  const auto is_closing = [&] { return stopping_ || gpu.state == Gpu::State::kRetired; };
  for (Workers::Tasks answers; !slot.is_abandoned; answers = run_batch(slot, *queue, lock)) {
    slot.is_open = true;
    slot.reserved = 0;
    announce(std::move(answers));
    // While the GPU is busy a batch goes on growing, but only until some other one returns.
    changed_.wait(lock, [&] {
      const bool is_due = !slot.expects_more && (gpu.running == 0 || gpu.last_return > slot.begun);
      if (!slot.batch.is_empty() && is_due) slot.is_open = false;
      return slot.filling == 0 && (!slot.is_open || is_closing());
    });
    slot.is_open = false;
    if (slot.batch.is_empty()) break;
  }
  // Closing a queue waits for the device.
  attempt(slot, lock, [&] { timed(slot, options_.gpu_timeout, [&] { queue.reset(); }); });
}

Workers::Tasks GpuPool::run_batch(Slot& slot, DeviceQueue& queue, Lock& lock) {
  Gpu& gpu = *slot.gpu;
  const Clock::time_point launched = Clock::now();
  Clock::duration on_device{};
  ++gpu.running;
  if (gpu.state == Gpu::State::kInService) {
    attempt(slot, lock, [&] {
      slot.batch.run(queue, *gpu.device, options_.verify_share, [&](const std::function<void()>& work) {
        const Clock::time_point start = Clock::now();
        timed(slot, options_.gpu_timeout, work);
        on_device += Clock::now() - start;
      });
    });
  }
  --gpu.running;
  const Clock::time_point now = Clock::now();
  ++totals_.batches;
  totals_.batch_bytes += slot.reserved;
  totals_.batch_capacity_bytes += batch_capacity_;
  totals_.gathering += launched - slot.begun;
  totals_.on_device += on_device;
  totals_.verifying += now - launched - on_device;
  const std::chrono::duration<double> own_time = now - std::max(launched, std::exchange(gpu.last_return, now));
  // Once any batch has shown the device to be faulty, its other results are not trusted either.
  return slot.batch.take_answers(gpu.state == Gpu::State::kInService, own_time.count());
}

// Runs `work` with the lock released, and retires the slot's GPU if it throws.
template <class Work>
void GpuPool::attempt(Slot& slot, Lock& lock, const Work& work) {
  lock.unlock();
  try {
    work();
    lock.lock();
  } catch (const std::exception& error) {
    lock.lock();
    retire(*slot.gpu, error.what());
  }
}

void GpuPool::timed(Slot& slot, Clock::duration limit, const std::function<void()>& work) {
  Lock lock(mutex_);
  slot.deadline = Clock::now() + limit;
  lock.unlock();
  std::exception_ptr error;
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  slot.deadline = Clock::time_point::max();
  if (error || slot.is_abandoned) std::rethrow_exception(error ? error : cancellation());
}

void GpuPool::retire(Gpu& gpu, const char* fault) {
  if (gpu.state == Gpu::State::kRetired) return;
  if (std::exchange(gpu.state, Gpu::State::kRetired) == Gpu::State::kInService) --in_service_;
  announce();
  try {
    gpu.status.fault = fault;
    if (options_.on_gpu_fault && !stopping_) options_.on_gpu_fault(gpu.status.name + " is out of service: " + fault);
  } catch (const std::exception&) {
    return;  // its slices must still be answered
  }
}

void GpuPool::announce(Workers::Tasks answers) {
  changed_.notify_all();
  if (stopping_) return;
  answers.splice(answers.end(), waiting_for_room_);
  workers_.post_all(std::move(answers));
}

}  // namespace hopsum
