#pragma once

#include <condition_variable>
#include <list>

#include "engine/gpu_batch.h"

namespace hopsum {

// A few batches that take turns on one GPU, so that one is filled while another is copied and a third is hashed. It
// decides which batch a slice joins, and when a batch is launched. Its owner's lock guards all of it.
class GpuRing {
 public:
  using Clock = std::chrono::steady_clock;

  // A batch, and what the thread that launches it waits for.
  struct Slot {
    GpuBatch batch;
    std::condition_variable changed = {};
    Clock::time_point begun = {};
    size_t reserved = 0;   // the batch's size, until it returns from the GPU
    int filling = 0;       // entries that are still being read
    bool is_open = false;  // whether more slices may join
    bool expects_more = false;
  };

  // A batch is launched before it is full if fewer than `depth` batches are on the GPU.
  explicit GpuRing(int depth) : depth_(depth) {}

  Slot& add_slot(const GpuQueue& queue, double verify_share);

  // Returns a partly filled batch that the slice can join, or else an empty one, or null. It also closes the batches
  // that have no room for the slice.
  Slot* slot_for(const Slice& slice);

  std::shared_ptr<GpuBatch::Entry> add(Slot& slot, Slice& slice, const GpuBatch::Answer& answer);
  void note_filled(Slot& slot);
  void expect_no_more();

  // Opens the slot, and waits until its batch should be launched. False if the ring has been closed and it is empty.
  bool wait_for_batch(Slot& slot, std::unique_lock<std::mutex>& lock);

  // Notes that a batch is back, and returns how long it was the oldest one on the GPU.
  Clock::duration note_return(Slot& returned, Clock::time_point launched);

  void close();

  uint64_t backlog() const;  // bytes in its batches

 private:
  bool is_due(const Slot& slot) const;
  void wake_if_ready(Slot& slot);

  const int depth_;
  std::list<Slot> slots_;
  Clock::time_point last_return_ = {};
  bool is_closed_ = false;
};

}  // namespace hopsum
