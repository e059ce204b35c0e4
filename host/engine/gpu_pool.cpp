// The half of GpuPool that chooses a GPU for each slice, and reports the GPUs' status.
#include "engine/gpu_pool.h"

#include <algorithm>
#include <utility>

namespace hopsum {
namespace {

GpuPool::Input input_of(const Slice& slice) {
  return GpuBatch::is_resident(slice) ? GpuPool::Input::kResident : GpuPool::Input::kFromHost;
}

bool can_reach(const Device& device, const Slice& slice) {
  const Memory memory = slice.input.memory();
  return !memory.is_on_device() || memory.gpu == device.ordinal();
}

const GpuFailure* failure_on(const Device& device, const Slice& slice) {
  const auto found = std::ranges::find(slice.failures, device.ordinal(), &GpuFailure::gpu);
  return found != slice.failures.end() ? &*found : nullptr;
}

void add_reason(std::string& reasons, const Device& device, const std::string& why) {
  reasons += (reasons.empty() ? "" : "; ") + device.name() + ": " + why;
}

Error no_usable_gpu(const std::string& reasons) {
  return {ErrorKind::kUnavailable, "no usable GPU: " + (reasons.empty() ? "that one was not found" : reasons)};
}

}  // namespace

const std::string& GpuPool::Gpu::why_not_in_service() const {
  if (is_retired) return why_retired;
  return from_host.state == Service::State::kReady || !from_host.why_busy.empty() ? from_host.why_busy
                                                                                  : resident.why_busy;
}

bool GpuPool::is_starting() const {
  const auto is_on_its_way = [](const Gpu& gpu) {
    return !gpu.is_retired &&
           (gpu.from_host.state == Service::State::kStarting || gpu.resident.state == Service::State::kStarting);
  };
  return (is_surveying_ && !is_surveyed_) || std::ranges::any_of(gpus_, is_on_its_way);
}

void GpuPool::describe(EngineStatus& status) const {
  const Lock lock(mutex_);
  status = totals_;
  status.can_serve = options_.backend != Backend::kGpu;
  for (const Gpu& gpu : gpus_) {
    const std::string& fault = gpu.why_not_in_service();
    if (gpu.is_ready() || !fault.empty())
      status.devices.push_back({gpu.device->name(), gpu.device->description(), fault});
    status.can_serve = status.can_serve || (gpu.is_ready() && gpu.from_host.why_busy.empty());
    status.pinned_bytes_in_use += gpu.from_host.ring.backlog();
  }
  status.is_starting_gpus = is_starting();
  status.pinned_bytes = pinned_bytes_;
}

void GpuPool::require_one(bool busy_will_do) const {
  const Lock lock(mutex_);
  std::string reasons = totals_.why_no_gpu;
  for (const Gpu& gpu : gpus_) {
    if (gpu.is_ready() || (busy_will_do && !gpu.is_retired)) return;
    add_reason(reasons, *gpu.device, gpu.why_not_in_service());
  }
  throw no_usable_gpu(reasons);
}

std::optional<GpuPool::Lease> GpuPool::reserve(Slice& slice, const GpuBatch::Answer& answer, Workers::Task when_room) {
  const Lock lock(mutex_);
  const auto [ring, slot] = place_for(slice);
  if (slot == nullptr) {
    if (!when_room) return std::nullopt;
    prepare_for(slice);
    waiting_for_room_.push_back(std::move(when_room));
    return std::nullopt;
  }
  // Adding a slice that not even an empty batch can hold would throw. Leave it to the CPU if that is allowed.
  if (!when_room && !slot->batch.has_room_for(slice)) return std::nullopt;
  return Lease{ring, slot, ring->add(*slot, slice, answer)};
}

void GpuPool::fill(const Lease& lease, Range input) {
  try {
    if (input.size > 0) std::exchange(input, {}).read(lease.entry->staging.data());
  } catch (...) {
    lease.entry->result.error = std::current_exception();
  }
  const Lock lock(mutex_);
  lease.ring->note_filled(*lease.slot);
}

uint64_t GpuPool::backlog_for(const Slice& slice) {
  if (in_service_ == 0) return 0;
  const Lock lock(mutex_);
  const GpuRing* ring = place_for(slice).ring;
  return ring != nullptr ? ring->backlog() : 0;
}

void GpuPool::expect_no_more() {
  if (!has_slots_) return;
  const Lock lock(mutex_);
  for (Gpu& gpu : gpus_) {
    gpu.from_host.ring.expect_no_more();
    gpu.resident.ring.expect_no_more();
  }
}

// Finds a partly filled batch that the slice can join, or else an empty one on the least busy GPU.
GpuPool::Place GpuPool::place_for(const Slice& slice) {
  Place empty;
  for (Gpu& gpu : gpus_) {
    if (!can_reach(*gpu.device, slice) || failure_on(*gpu.device, slice) != nullptr) continue;
    GpuRing& ring = gpu.service(input_of(slice)).ring;
    GpuRing::Slot* slot = ring.slot_for(slice);
    if (slot == nullptr) continue;
    if (!slot->batch.is_empty()) return {&ring, slot};
    if (empty.slot == nullptr || ring.backlog() < empty.ring->backlog()) empty = {&ring, slot};
  }
  return empty;
}

// Starts a GPU for the slice, or throws if none can take it. Only one is started, since that makes a context on it. A
// GPU that was busy is tried again once for each new job.
void GpuPool::prepare_for(const Slice& slice) {
  survey();
  if (!is_surveyed_) return;
  std::string reasons = totals_.why_no_gpu;
  const auto readiness = [](const Service& service) { return std::pair(service.state, service.gpu.is_ready()); };
  Service* best = nullptr;
  for (Gpu& gpu : gpus_) {
    if (!can_reach(*gpu.device, slice)) continue;
    Service& service = gpu.service(input_of(slice));
    if (gpu.is_retired) {
      add_reason(reasons, *gpu.device, gpu.why_retired);
    } else if (const GpuFailure* failure = failure_on(*gpu.device, slice)) {
      add_reason(reasons, *gpu.device, failure->why);
    } else if (service.state == Service::State::kBusy && service.failed_at >= slice.job->began) {
      add_reason(reasons, *gpu.device, service.why_busy);
    } else if (best == nullptr || readiness(service) > readiness(*best)) {
      best = &service;
    }
  }
  if (best == nullptr) throw no_usable_gpu(reasons);
  open(*best);
  if (best->gpu.is_retired) prepare_for(slice);
}

}  // namespace hopsum
