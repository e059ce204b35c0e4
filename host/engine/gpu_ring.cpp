#include "engine/gpu_ring.h"

#include <algorithm>
#include <utility>

namespace hopsum {

GpuRing::Slot& GpuRing::add_slot(const GpuQueue& queue, double verify_share) {
  return slots_.emplace_back(GpuBatch(queue.staging, verify_share));
}

GpuRing::Slot* GpuRing::slot_for(const Slice& slice) {
  Slot *gathering = nullptr, *empty = nullptr;
  for (Slot& slot : slots_) {
    if (!slot.is_open) continue;
    if (slot.batch.is_empty()) {
      if (empty == nullptr) empty = &slot;
    } else if (gathering == nullptr && slot.batch.suits(slice) && slot.batch.has_room_for(slice)) {
      gathering = &slot;
    } else {
      slot.is_open = !slot.batch.suits(slice) || gathering != nullptr;
      slot.expects_more = false;
      wake_if_ready(slot);
    }
  }
  return gathering != nullptr ? gathering : empty;
}

std::shared_ptr<GpuBatch::Entry> GpuRing::add(Slot& slot, Slice& slice, const GpuBatch::Answer& answer) {
  if (slot.batch.is_empty()) slot.begun = Clock::now();
  std::shared_ptr<GpuBatch::Entry> entry = slot.batch.add(slice, answer);
  slot.reserved = slot.batch.size();
  slot.expects_more = true;
  ++slot.filling;
  return entry;
}

void GpuRing::note_filled(Slot& slot) {
  --slot.filling;
  wake_if_ready(slot);
}

void GpuRing::expect_no_more() {
  for (Slot& slot : slots_) {
    if (std::exchange(slot.expects_more, false)) wake_if_ready(slot);
  }
}

bool GpuRing::wait_for_batch(Slot& slot, std::unique_lock<std::mutex>& lock) {
  slot.is_open = !is_closed_;
  slot.changed.wait(lock, [&] { return !slot.is_open && slot.filling == 0; });
  return !slot.batch.is_empty();
}

GpuRing::Clock::duration GpuRing::note_return(Slot& returned, Clock::time_point launched) {
  returned.reserved = 0;
  const Clock::time_point previous = std::exchange(last_return_, Clock::now());
  for (Slot& slot : slots_) {
    if (slot.is_open) wake_if_ready(slot);
  }
  return last_return_ - std::max(launched, previous);
}

void GpuRing::close() {
  is_closed_ = true;
  for (Slot& slot : slots_) {
    slot.is_open = false;
    wake_if_ready(slot);
  }
}

uint64_t GpuRing::backlog() const {
  uint64_t bytes = 0;
  for (const Slot& slot : slots_) bytes += slot.reserved;
  return bytes;
}

// Whether to launch a partly filled batch. While the GPU is busy the batch may grow, until another batch returns.
bool GpuRing::is_due(const Slot& slot) const {
  if (slot.batch.is_empty() || slot.expects_more) return false;
  const auto is_under_way = [](const Slot& each) { return !each.is_open && each.reserved > 0; };
  return std::ranges::count_if(slots_, is_under_way) < depth_ || last_return_ > slot.begun;
}

void GpuRing::wake_if_ready(Slot& slot) {
  if (slot.is_open && is_due(slot)) slot.is_open = false;
  if (!slot.is_open && slot.filling == 0) slot.changed.notify_one();
}

}  // namespace hopsum
