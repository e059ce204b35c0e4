// The seam between the engine and a GPU. hopsum/cuda.h implements it; this header needs no CUDA.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hopsum/algorithm.h"

namespace hopsum {

// Bytes in pinned memory, or in the device's own.
struct Segment {
  ByteView bytes;
  bool is_on_device = false;
  bool continues = false;  // it lies right after the one before, in the same allocation
};

// One queue of work on a device, used only by the thread that opened it. It knows nothing of the order of a message's
// leaves. A call blocks until the device is done, and throws if the device fails.
//
// The input fits in the size of the queue's staging memory, where a segment of leaves on the device counts as one leaf.
// A hash stays valid until the next hash, and a download until the next download.
class DeviceQueue {
 public:
  virtual ~DeviceQueue() = default;

  // The chaining values of segments of whole leaves, one after another.
  virtual ByteView hash_leaves(const Algorithm& algorithm, std::span<const Segment> leaves) = 0;

  // The digest of each segment, one after another.
  virtual ByteView hash_messages(const Parameters& parameters, std::span<const Segment> messages) = 0;

  // These pieces of the device's memory, one after another.
  virtual ByteView download(std::span<const ByteView> pieces) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual int ordinal() const = 0;
  virtual std::string description() const = 0;  // the model, for people
  std::string name() const { return "gpu" + std::to_string(ordinal()); }

  // Pins `staging`, which must outlive the queue, and makes this the thread's device. Queues run side by side.
  virtual std::unique_ptr<DeviceQueue> open_queue(MutableBytes staging) = 0;
};

struct DeviceSurvey {
  std::vector<std::shared_ptr<Device>> devices;
  std::string why_none;
};

using DeviceFinder = std::function<DeviceSurvey()>;

}  // namespace hopsum
