#pragma once

#include "engine/slice.h"
#include "engine/workers.h"
#include "hopsum/device.h"
#include "input/buffer.h"

namespace hopsum {

// Slices that go to a GPU together, as a table of segments. Only what is in pageable memory, or must be read, is
// staged.
class GpuBatch {
 public:
  struct Entry {
    Slice slice;  // its input is in pinned memory or on the device
    MutableBytes staging = {};
    SliceResult result = {};
    bool is_trusted = false;  // otherwise it must be redone, unless it could not be read
    double gpu_seconds = 0;   // its share
  };
  using Answer = std::function<void(Entry&)>;

  // Runs its argument, which waits for the device, and throws if that took too long.
  using Timed = std::function<void(const std::function<void()>&)>;

  explicit GpuBatch(size_t capacity) : staging_(std::make_shared<Buffer>(capacity)) {}

  MutableBytes staging() const { return staging_->bytes(); }
  bool is_empty() const { return entries_.empty(); }
  size_t size() const { return used_; }

  static size_t cost_of(const Slice& slice);
  bool suits(const Slice& slice) const;
  bool has_room_for(const Slice& slice) const;

  // Takes the slice, and leaves in it only the input that must still be read into the entry's `staging`.
  std::shared_ptr<Entry> add(Slice& slice, const Answer& answer);

  // Works out each entry's result, and has the CPU recompute a sample. Throws if the device fails or is wrong.
  void run(DeviceQueue& queue, const Device& device, double verify_share, const Timed& timed);

  // Empties the batch. Each task gives one entry to its `answer`.
  Workers::Tasks take_answers(bool is_trusted, double gpu_seconds) noexcept;

 private:
  std::shared_ptr<Buffer> staging_;
  std::vector<std::shared_ptr<Entry>> entries_;
  Workers::Tasks answers_;       // made beforehand, so that no failure can leave a slice without one
  const Slice* lead_ = nullptr;  // the first that is no download
  size_t used_ = 0, staged_ = 0;
  uint64_t input_size_ = 0;
};

}  // namespace hopsum
