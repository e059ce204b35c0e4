#pragma once

#include "hopsum/device.h"

namespace hopsum {

// Memory for a device to pin. It is not inherited by a forked child. If it were, the parent's next write would copy the
// pages, and the device would go on reading the old ones.
class Staging {
 public:
  // For `capacity` bytes of input, and a test message after them.
  explicit Staging(size_t capacity);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  MutableBytes all() const { return all_; }
  MutableBytes input_room() const { return all_.first(capacity_); }
  MutableBytes test_room() const { return all_.subspan(capacity_); }

 private:
  size_t capacity_;
  MutableBytes all_;
};

// A queue on a device, and the memory that it has pinned. Slices that must be redone may keep that memory alive.
struct GpuQueue {
  std::shared_ptr<const Staging> staging;
  std::unique_ptr<DeviceQueue> queue;
};

// Opens `count` queues on the thread's current device, each with room for `capacity` bytes from the host. If memory is
// short, it opens smaller queues, down to `least_capacity`, and then fewer. Throws if it cannot open any, or if the
// first fails its known-answer tests.
std::vector<GpuQueue> open_queues(Device& device, size_t count, size_t capacity, size_t least_capacity);

}  // namespace hopsum
