#pragma once

#include "hopsum/device.h"

namespace hopsum {

// Memory for a device to pin. A forked child does not get it: sharing the pages would make the parent's next write
// move them, while the device went on reading the old ones.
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

// A queue on a device, and the memory that it has pinned. Input that must be redone may keep that memory for longer.
struct GpuQueue {
  std::shared_ptr<const Staging> staging;
  std::unique_ptr<DeviceQueue> queue;
};

// Opens `count` queues, each for `capacity` bytes from the host, on a device that the thread has entered. If memory is
// short, it makes do with smaller ones, down to `least_capacity`, and then with fewer. Throws if it cannot open one, or
// if that one fails its known-answer tests.
std::vector<GpuQueue> open_queues(Device& device, size_t count, size_t capacity, size_t least_capacity);

}  // namespace hopsum
