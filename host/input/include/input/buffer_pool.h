#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "hopsum/bytes.h"

namespace hopsum {

// Recycles the buffers that data waits in on its way to be hashed or sent. Thread-safe.
//
// Lending never blocks. Users hold back while `has_room` is false, unless they have nothing else under way.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  static constexpr size_t kBudget = size_t{64} << 20;

  // It goes back when its last copy is gone.
  using Lent = std::shared_ptr<const MutableBytes>;

  // Starts on a page, and has `size` bytes and at least two pages more.
  Lent lend(size_t size);

  bool has_room(size_t size) const { return lent_bytes_ + size <= kBudget; }

  // Gives the system back the buffers that are not in use.
  void trim();

 private:
  // Straight from the system: malloc would keep what is freed, and memory would not stay within the budget.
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

  std::atomic<size_t> lent_bytes_ = 0;

  std::mutex mutex_;                // guards all below
  std::list<Mapping> lent_, free_;  // the latest to come back is first, and the likeliest to be in a core's cache
  size_t free_bytes_ = 0;
};

}  // namespace hopsum
