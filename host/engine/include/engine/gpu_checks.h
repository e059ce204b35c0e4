// How a GPU earns trust, and keeps it.
#pragma once

#include <utility>

#include "hopsum/device.h"

namespace hopsum {

inline constexpr size_t kTestRoomSize = size_t{96} << 10;

// Removes and returns the first `count` bytes.
inline ByteView take_front(ByteView& bytes, size_t count) {
  return std::exchange(bytes, bytes.subspan(count)).first(count);
}

using RunOnDevice = std::function<DeviceOutput(const DeviceWork&)>;

// Throws DeviceFault unless the device gives the known answers. `room` is pinned, and has kTestRoomSize bytes.
void self_test(MutableBytes room, const RunOnDevice& run);

// The leaves or messages of some work that the CPU recomputes: a random share, and at least eight with the last.
class Sample {
 public:
  // Adds those that lie on the device to the end of the work's downloads.
  Sample(DeviceWork& work, double share);

  // The numbers of the segments in which the CPU finds another result.
  std::vector<size_t> disputed_segments(const DeviceOutput& output) const;

 private:
  struct Item {
    size_t number, segment;
    Segment input;
  };

  Parameters function_;
  size_t count_ = 0, downloaded_size_ = 0;
  std::vector<Item> items_;
};

}  // namespace hopsum
