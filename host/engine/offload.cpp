#include "engine/offload.h"

#include <algorithm>
#include <utility>

#include "engine/self_test.h"

namespace hopsum {
namespace {

constexpr size_t kSlotsPerGpu = 3;
constexpr size_t kMaxSlotSize = size_t{48} << 20;  // 6,144 threads
constexpr size_t kMinSlotSize = size_t{5} << 20;   // more than any slice

// Runs `work` with the lock released. Returns what it threw, if anything.
std::optional<std::string> attempt(std::unique_lock<std::mutex>& lock, const std::function<void()>& work) {
  std::optional<std::string> fault;
  lock.unlock();
  try {
    work();
  } catch (const std::exception& error) {
    fault = error.what();
  }
  lock.lock();
  return fault;
}

}  // namespace

size_t batch_item_overhead(const Parameters& parameters) {
  return parameters.length + parameters.customization.size() + 64;
}

std::shared_ptr<Offload> Offload::start(const EngineOptions& options, Hooks hooks) {
  std::shared_ptr<Offload> offload(new Offload(options, std::move(hooks)));
  offload->supervisor_ = std::thread(&Offload::supervise, offload.get());
  return offload;
}

void Offload::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    wake_all();
  }
  supervisor_.join();
  for (Slot& slot : slots_) {
    if (slot.thread.joinable()) slot.thread.join();
  }
}

void Offload::wait_until_started() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] {
    return surveyed_ && std::ranges::none_of(slots_, [](const Slot& slot) {
             return slot.state == Slot::State::kStarting && slot.gpu->status.fault.empty();
           });
  });
}

OffloadStatistics Offload::statistics() const {
  const std::lock_guard lock(mutex_);
  OffloadStatistics statistics = statistics_;
  for (const Gpu& gpu : gpus_) {
    if (gpu.ready || !gpu.status.fault.empty()) statistics.devices.push_back(gpu.status);
  }
  statistics.pool_bytes = pool_bytes_;
  for (const Slot& slot : slots_) statistics.pool_bytes_in_use += slot.size;
  return statistics;
}

std::optional<Offload::Lease> Offload::lease(const Slice& slice, bool may_begin_batch) {
  const size_t cost = slice.input.size + slice.lengths.size() * batch_item_overhead(*slice.parameters);
  const std::lock_guard lock(mutex_);
  if (stopping_) return std::nullopt;
  Slot *gathering = nullptr, *free = nullptr;
  for (Slot& slot : slots_) {
    if (!slot.gpu->ready || !slot.gpu->status.fault.empty()) continue;
    if (slot.state == Slot::State::kFree && (free == nullptr || slot.gpu->running < free->gpu->running)) free = &slot;
    if (slot.state != Slot::State::kGathering || !slice.goes_with(slot.is_leaves, *slot.parameters)) continue;
    if (slot.cost + cost <= slot.staging->size()) {
      gathering = &slot;
    } else {
      slot.state = Slot::State::kSealed;
      slot.changed.notify_one();
    }
  }
  Slot* slot = gathering != nullptr ? gathering : may_begin_batch ? free : nullptr;
  if (slot == nullptr) return std::nullopt;
  if (slot != gathering) {
    slot->state = Slot::State::kGathering;
    slot->parameters = slice.parameters;
    slot->is_leaves = slice.is_leaves();
    slot->begun = slot->last_filled = Clock::now();
    slot->changed.notify_one();
  }
  Entry& entry = slot->entries.emplace_back();
  entry.offset = slot->size;
  slot->size += slice.input.size;
  slot->cost += cost;
  ++slot->filling;
  return Lease{slot, &entry};
}

void Offload::fill(Lease lease, Slice slice) {
  const MutableBytes room = lease.slot->staging->bytes().subspan(lease.entry->offset, slice.input.size);
  try {
    if (!room.empty()) slice.input.read(room.data());
  } catch (...) {
    lease.entry->read_error = std::current_exception();
  }
  slice.input = range_over(room, lease.slot->staging);
  lease.entry->slice = std::move(slice);

  const std::lock_guard lock(mutex_);
  lease.slot->last_filled = Clock::now();
  if (--lease.slot->filling == 0 && lease.slot->state == Slot::State::kSealed) lease.slot->changed.notify_one();
}

void Offload::supervise() {
  DeviceSurvey survey{{}, "this program was built without CUDA"};
  std::unique_lock lock(mutex_);
  if (options_.find_devices) {
    if (const auto fault = attempt(lock, [&] { survey = options_.find_devices(); })) survey.why_none = *fault;
  }
  if (!stopping_) add_devices(survey);
  surveyed_ = true;
  changed_.notify_all();

  const auto gone = [](const Slot& slot) { return slot.exited || slot.state == Slot::State::kAbandoned; };
  while (!std::ranges::all_of(slots_, gone)) {
    changed_.wait_for(lock, options_.gpu_timeout / 8);
    abandon_hung_slots(lock);
  }
}

void Offload::add_devices(const DeviceSurvey& survey) {
  statistics_.why_none = survey.why_none;
  size_t budget = options_.staging_limit;
  const size_t share = budget / std::max<size_t>(survey.devices.size(), 1) / kSlotsPerGpu;
  const size_t slot_size = std::clamp(share / kSliceSize * kSliceSize, kMinSlotSize, kMaxSlotSize);
  for (const std::shared_ptr<Device>& device : survey.devices) {
    Gpu& gpu = gpus_.emplace_back(Gpu{device, {device->name(), device->description(), ""}});
    if (budget < kSlotsPerGpu * slot_size) {
      gpu.status.fault = "the memory limit leaves no room for its pinned buffers";
      continue;
    }
    budget -= kSlotsPerGpu * slot_size;
    for (size_t index = 0; index < kSlotsPerGpu; ++index) {
      Slot& slot = slots_.emplace_back();
      slot.gpu = &gpu;
      slot.staging = std::make_shared<Buffer>(slot_size);
      slot.launched = Clock::now();
      pool_bytes_ += slot_size;
      // The thread shares ownership, since one that hangs in the driver outlives stop().
      slot.thread = std::thread(&Offload::serve, shared_from_this(), std::ref(slot), index == 0);
    }
  }
}

void Offload::abandon_hung_slots(std::unique_lock<std::mutex>& lock) {
  // Starting may include compiling PTX for a newer GPU.
  const auto start_timeout = std::max<Clock::duration>(options_.gpu_timeout, std::chrono::minutes(2));
  for (Slot& slot : slots_) {
    const bool starting = slot.state == Slot::State::kStarting;
    if (slot.exited || !(starting || slot.state == Slot::State::kOnDevice)) continue;
    if (Clock::now() - slot.launched < (starting ? start_timeout : options_.gpu_timeout)) continue;
    slot.state = Slot::State::kAbandoned;
    slot.thread.detach();
    std::deque<Entry> entries = std::exchange(slot.entries, {});
    retire(*slot.gpu, "it did not answer within " + std::to_string(options_.gpu_timeout.count()) + " ms", lock);
    attempt(lock, [&] { hand_back(entries, "", std::nullopt); });
  }
}

void Offload::serve(Slot& slot, bool tests_device) {
  std::unique_lock lock(mutex_);
  std::unique_ptr<DeviceQueue> queue = open_slot(slot, tests_device, lock);
  while (queue && wait_for_batch(slot, lock)) run_batch(slot, *queue, lock);

  // Closing a queue waits for the device, so it is timed like a batch.
  if (slot.state != Slot::State::kAbandoned) slot.state = Slot::State::kOnDevice;
  slot.launched = Clock::now();
  attempt(lock, [&] { queue.reset(); });
  slot.exited = true;
  changed_.notify_all();
}

std::unique_ptr<DeviceQueue> Offload::open_slot(Slot& slot, bool tests_device, std::unique_lock<std::mutex>& lock) {
  std::unique_ptr<DeviceQueue> queue;
  const std::optional<std::string> fault = attempt(lock, [&] {
    queue = slot.gpu->device->open_queue(slot.staging->bytes());
    if (tests_device) self_test(*queue, slot.staging->bytes());
  });
  if (slot.state == Slot::State::kAbandoned) return queue;
  if (fault) retire(*slot.gpu, *fault, lock);
  slot.state = Slot::State::kFree;
  if (tests_device && slot.gpu->status.fault.empty()) {
    slot.gpu->ready = true;
    ++in_service_;
  }
  changed_.notify_all();
  attempt(lock, hooks_.room_changed);
  return queue;
}

// Returns false when the slot will get no more work.
bool Offload::wait_for_batch(Slot& slot, std::unique_lock<std::mutex>& lock) {
  const auto closing = [&] { return stopping_ || !slot.gpu->status.fault.empty(); };
  slot.changed.wait(lock, [&] { return slot.state != Slot::State::kFree || closing(); });
  if (slot.state == Slot::State::kFree || slot.state == Slot::State::kAbandoned) return false;

  while (slot.state == Slot::State::kGathering) {
    const Clock::time_point now = Clock::now();
    const bool quiet = slot.filling == 0 && now >= slot.last_filled + kQuietDelay;
    if (closing() || (quiet && slot.gpu->running == 0) || now >= slot.begun + kMaxDelay) {
      slot.state = Slot::State::kSealed;
    } else {
      slot.changed.wait_for(lock, std::chrono::microseconds(kQuietDelay) / 4);
    }
  }
  slot.changed.wait(lock, [&] { return slot.filling == 0; });
  return true;
}

void Offload::run_batch(Slot& slot, DeviceQueue& queue, std::unique_lock<std::mutex>& lock) {
  Gpu& gpu = *slot.gpu;
  const std::shared_ptr<const Parameters> parameters = slot.parameters;
  const ByteView input = slot.staging->bytes().first(slot.size);
  std::vector<uint32_t> lengths;
  for (const Entry& entry : slot.entries)
    lengths.insert(lengths.end(), entry.slice.lengths.begin(), entry.slice.lengths.end());

  std::optional<ByteView> output;
  if (gpu.status.fault.empty()) {
    slot.state = Slot::State::kOnDevice;
    slot.launched = Clock::now();
    ++gpu.running;
    std::optional<std::string> fault = attempt(lock, [&] {
      output = lengths.empty() ? queue.hash_leaves(parameters->algorithm, input.size() / kChunkSize)
                               : queue.hash_messages(*parameters, lengths);
    });
    --gpu.running;
    if (slot.state == Slot::State::kAbandoned) return;
    slot.state = Slot::State::kFinishing;
    const Clock::time_point returned = Clock::now();
    if (!fault)
      fault = attempt(lock, [&] { verify_sample(*parameters, input, lengths, *output, options_.verify_share); });
    if (fault) retire(gpu, *fault, lock);

    ++statistics_.batches;
    statistics_.batch_bytes += input.size();
    statistics_.batch_capacity_bytes += slot.staging->size();
    statistics_.gathering += slot.launched - slot.begun;
    statistics_.on_device += returned - slot.launched;
    statistics_.verifying += Clock::now() - returned;
  }
  // Once any batch has shown the device to be faulty, its other results are not trusted either.
  if (!gpu.status.fault.empty()) output.reset();

  std::deque<Entry> entries = std::exchange(slot.entries, {});
  attempt(lock, [&] { hand_back(entries, gpu.status.name, output); });
  slot.size = slot.cost = 0;
  slot.state = Slot::State::kFree;
  attempt(lock, hooks_.room_changed);
}

void Offload::hand_back(std::deque<Entry>& entries, const std::string& backend, std::optional<ByteView> output) {
  for (Entry& entry : entries) {
    SliceResult result{{}, {{backend, entry.slice.input.size}}, entry.read_error};
    if (output) {
      const size_t size = entry.slice.item_count() * entry.slice.item_output_size();
      // After a failed read, the room still holds some other input's bytes.
      if (!entry.read_error) result.output = copy_of(output->first(size));
      output = output->subspan(size);
    }
    if (output || entry.read_error) {
      hooks_.finish(std::move(entry.slice), std::move(result));
    } else {
      hooks_.redo(std::move(entry.slice));
    }
  }
}

void Offload::retire(Gpu& gpu, const std::string& fault, std::unique_lock<std::mutex>& lock) {
  if (!gpu.status.fault.empty()) return;
  gpu.status.fault = fault;
  if (gpu.ready) --in_service_;
  wake_all();
  attempt(lock, [&] {
    if (options_.on_gpu_fault) options_.on_gpu_fault(gpu.status.name + " is out of service: " + fault);
    hooks_.room_changed();
  });
}

void Offload::wake_all() {
  changed_.notify_all();
  for (Slot& slot : slots_) slot.changed.notify_one();
}

}  // namespace hopsum
