// The seam between the engine and a GPU. hopsum/cuda.h implements it; this header needs no CUDA.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hopsum/algorithm.h"
#include "hopsum/error.h"

namespace hopsum {

// The device is broken, or gave a wrong result, so it is never used again. Any other exception, such as for a lack of
// memory, fails only the current work.
class DeviceFault : public Error {
 public:
  explicit DeviceFault(const std::string& message) : Error(ErrorKind::kUnavailable, message) {}
};

// Bytes in pinned memory, or in the device's own.
struct Segment {
  ByteView bytes;
  bool is_on_device = false;
  bool continues = false;  // whether it directly follows the previous segment, in the same allocation
};

// What a device does in one round trip. It knows nothing of the order of a message's leaves.
struct DeviceWork {
  Parameters parameters;
  bool are_leaves = false;               // otherwise each segment is one message
  std::vector<Segment> input = {};       // the segments on the host must fit in the queue's staging memory
  std::vector<ByteView> downloads = {};  // pieces of the device's memory that the CPU needs
};

// Each field holds its results one after another, in the order of the work.
struct DeviceOutput {
  ByteView hashes;  // the leaves' chaining values, or the messages' digests
  ByteView downloads;
};

// One queue of work on a device, for one thread at a time. Queues run side by side.
class DeviceQueue {
 public:
  virtual ~DeviceQueue() = default;

  // Blocks until the device is done. The output stays valid until the next call.
  virtual DeviceOutput run(const DeviceWork& work) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual int ordinal() const = 0;
  virtual std::string description() const = 0;  // the model, and its tuning once a queue has been opened
  std::string name() const { return "gpu" + std::to_string(ordinal()); }

  // Makes this the calling thread's device. A thread does so before it opens, uses or closes a queue.
  virtual void enter() = 0;

  // Pins `staging`, which must outlive the queue, and allocates as much on the device.
  virtual std::unique_ptr<DeviceQueue> open_queue(MutableBytes staging) = 0;
};

struct DeviceSurvey {
  std::vector<std::shared_ptr<Device>> devices;
  std::string why_none;
};

using DeviceFinder = std::function<DeviceSurvey()>;

}  // namespace hopsum
