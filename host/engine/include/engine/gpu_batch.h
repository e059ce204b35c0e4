#pragma once

#include "engine/gpu_checks.h"
#include "engine/gpu_queue.h"
#include "engine/slice.h"
#include "engine/workers.h"

namespace hopsum {

// Slices that go to a GPU together, as a table of segments. Either all come from the host, or all are "resident", which
// means that their input is already on the device. Input in pageable memory or in a file is first "staged": it is
// copied into pinned memory.
class GpuBatch {
 public:
  struct Entry {
    Slice slice;  // in the batch, its input is in pinned memory or on the device
    MutableBytes staging = {};
    SliceResult result = {};
    bool is_trusted = false;  // if false, the slice must be hashed again, unless it has an error
    double gpu_seconds = 0;   // its share of the batch's time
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

  // Moves the slice into the batch. If its input must be staged, `slice.input` keeps it, and the caller must read it
  // into the entry's `staging`.
  std::shared_ptr<Entry> add(Slice& slice, const Answer& answer);

  // Computes each entry's result, and has the CPU recompute a sample. Throws if the device fails or is wrong.
  // Returns false if some input changed meanwhile. Those entries then have an error, and the others must be redone.
  // Entries to be redone get their own copy of staged input, except after a DeviceFault, so the batch can be reused.
  bool run(DeviceQueue& queue, const Device& device, const Timed& timed);

  // Keeps each slice from coming back to the GPU that failed it.
  void note_failure(const GpuFailure& failure);

  // Empties the batch, and returns a task for each entry, which passes that entry to its `answer`.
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
  Workers::Tasks answers_;             // allocated in add(), so that no later failure can leave a slice unanswered
  const Slice* first_work_ = nullptr;  // the first slice that is not a download
  size_t used_ = 0, staged_ = 0;
  uint64_t input_size_ = 0;
};

}  // namespace hopsum
