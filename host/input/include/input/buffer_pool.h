#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "hopsum/bytes.h"

namespace hopsum {

// Recycles the buffers that data waits in on its way to be hashed or sent. Thread-safe.
//
// Lending never blocks. Callers should not borrow while `has_room` is false, unless they have no other work under way.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  static constexpr size_t kBudget = size_t{64} << 20;

  // The buffer returns to the pool when the last copy of this pointer is destroyed.
  using Lent = std::shared_ptr<const MutableBytes>;

  // The buffer is page-aligned, and has at least two pages more than `size` bytes.
  Lent lend(size_t size);

  bool has_room(size_t size) const { return lent_bytes_ + size <= budget_; }

  // For reads from the network, which need more under way than a disk does.
  void set_budget(size_t budget) { budget_ = budget; }

  // Frees the buffers that are not in use.
  void trim();

 private:
  // Memory from mmap. malloc would hold on to freed buffers, so the process would exceed the budget.
  class Mapping {
   public:
    explicit Mapping(size_t capacity);
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;
    ~Mapping();

    const size_t capacity;
    MutableBytes bytes;

   private:
    MutableBytes mapped_;
  };

  std::atomic<size_t> lent_bytes_ = 0, budget_ = kBudget;

  std::mutex mutex_;                // guards all below
  std::list<Mapping> lent_, free_;  // newest first, since that buffer is the likeliest to be in a core's cache
  size_t free_bytes_ = 0;
};

}  // namespace hopsum
