// The checks on a GPU's results: known-answer tests at the start, and a sample of every batch.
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

// The leaves or messages that the CPU recomputes. They are a random share of the work, and at least eight. The last one
// is always among them.
class Sample {
 public:
  // Chooses the sample. Items that are on the device are added to the end of the work's downloads.
  Sample(DeviceWork& work, double share);

  // The indices of the segments for which the CPU gets a different result.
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
