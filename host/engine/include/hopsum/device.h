// The seam between the engine and a GPU. hopsum/cuda.h implements it; this header needs no CUDA.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hopsum/algorithm.h"

namespace hopsum {

// One queue of work on a device, used only by the thread that opened it. It knows nothing of the order of a message's
// leaves.
//
// The input is at the start of the staging memory that the queue was opened with. A call blocks until the device is
// done, and throws if the device fails. The result stays valid until the next call.
class DeviceQueue {
 public:
  virtual ~DeviceQueue() = default;

  // The chaining values of `count` whole leaves.
  virtual ByteView hash_leaves(const Algorithm& algorithm, size_t count) = 0;

  // The digests of messages of these lengths, which lie one after another.
  virtual ByteView hash_messages(const Parameters& parameters, std::span<const uint32_t> lengths) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;         // "gpu0"
  virtual std::string description() const = 0;  // the model, for people

  // Pins `staging`, which must outlive the queue. The queues of one device run side by side.
  virtual std::unique_ptr<DeviceQueue> open_queue(MutableBytes staging) = 0;
};

struct DeviceSurvey {
  std::vector<std::shared_ptr<Device>> devices;
  std::string why_none;
};

using DeviceFinder = std::function<DeviceSurvey()>;

}  // namespace hopsum
