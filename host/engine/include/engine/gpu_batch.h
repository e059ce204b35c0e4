#pragma once

#include "engine/gpu_checks.h"
#include "engine/gpu_queue.h"
#include "engine/slice.h"
#include "engine/workers.h"

namespace hopsum {

// Slices that go to a GPU together, as a table of segments. Either all come from the host, or all are resident: their
// input is on the device already. Only what is in pageable memory, or must be read, is staged.
class GpuBatch {
 public:
  struct Entry {
    Slice slice;  // in the batch, its input is in pinned memory or on the device
    MutableBytes staging = {};
    SliceResult result = {};
    bool is_trusted = false;  // otherwise it must be redone, unless it has an error
    double gpu_seconds = 0;   // its share
  };
  using Answer = std::function<void(Entry&)>;

  // Runs its argument, which waits for the device, and throws if that took too long.
  using Timed = std::function<void(const std::function<void()>&)>;

  GpuBatch(std::shared_ptr<const Staging> staging, double verify_share)
      : staging_(std::move(staging)), verify_share_(verify_share) {}

  static bool is_resident(const Slice& slice) {
    return slice.kind == Slice::Kind::kGpuWork || slice.input.memory().is_on_device();
  }

  bool is_empty() const { return entries_.empty(); }
  size_t capacity() const { return staging_->input_room().size(); }  // for input from the host
  size_t size() const { return used_; }

  bool suits(const Slice& slice) const;
  bool has_room_for(const Slice& slice) const;

  // Takes the slice, and leaves in it only the input that must still be read into the entry's `staging`.
  std::shared_ptr<Entry> add(Slice& slice, const Answer& answer);

  // Works out each entry's result, and has the CPU recompute a sample. Throws if the device fails or is wrong.
  // False if some input changed meanwhile. Those entries then have an error, and the others must be redone.
  // Unless it throws a DeviceFault, the staging memory may be filled again while entries are being redone.
  bool run(DeviceQueue& queue, const Device& device, const Timed& timed);

  // Keeps each slice from coming back to the GPU that failed it.
  void note_failure(const GpuFailure& failure);

  // Empties the batch. Each task gives one entry to its `answer`.
  Workers::Tasks take_answers(bool is_trusted, double gpu_seconds) noexcept;

 private:
  size_t cost_of(const Slice& slice) const;
  bool hash(DeviceQueue& queue, const Device& device, const Timed& timed);
  void unstage() noexcept;
  DeviceWork plan(std::vector<Entry*>& entry_of_segment) const;
  void hand_out(DeviceOutput output, const std::string& backend);

  const std::shared_ptr<const Staging> staging_;
  const double verify_share_;
  std::vector<std::shared_ptr<Entry>> entries_;
  Workers::Tasks answers_;       // made beforehand, so that no failure can leave a slice without one
  const Slice* lead_ = nullptr;  // the first that is no download
  size_t used_ = 0, staged_ = 0;
  uint64_t input_size_ = 0;
};

}  // namespace hopsum
