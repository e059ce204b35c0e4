#include "input/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "input/buffer.h"

namespace hopsum {
namespace {

constexpr size_t kMinCapacity = size_t{128} << 10, kHugePageSize = size_t{2} << 20;

}  // namespace

// In huge pages, a large read reaches the disk as one request, and costs the kernel less to pin.
BufferPool::Mapping::Mapping(size_t capacity) : capacity(capacity) {
  const size_t size = capacity + 2 * kPageSize, alignment = capacity >= kHugePageSize ? kHugePageSize : kPageSize;
  void* memory = mmap(nullptr, size + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  mapped_ = {static_cast<uint8_t*>(memory), size + alignment};
  const auto address = reinterpret_cast<uintptr_t>(memory);
  bytes = mapped_.subspan(round_up(address, alignment) - address, size);
  if (capacity >= kHugePageSize) madvise(bytes.data(), capacity, MADV_HUGEPAGE);
  // A fork during a direct read could otherwise leave the data in the child's copy of a page.
  madvise(memory, mapped_.size(), MADV_DONTFORK);
}

BufferPool::Mapping::~Mapping() { munmap(mapped_.data(), mapped_.size()); }

BufferPool::Lent BufferPool::lend(size_t size) {
  const size_t capacity = std::bit_ceil(std::max(size, kMinCapacity));
  std::list<Mapping> evicted;
  std::unique_lock lock(mutex_);
  if (const auto found = std::ranges::find(free_, capacity, &Mapping::capacity); found != free_.end()) {
    lent_.splice(lent_.begin(), free_, found);
    free_bytes_ -= capacity;
  } else {
    lent_.emplace_front(capacity);
  }
  lent_bytes_ += capacity;
  while (!free_.empty() && lent_bytes_ + free_bytes_ > budget_) {
    free_bytes_ -= free_.back().capacity;
    evicted.splice(evicted.end(), free_, std::prev(free_.end()));
  }
  const auto mapping = lent_.begin();
  lock.unlock();
  return {&mapping->bytes, [pool = shared_from_this(), mapping](const MutableBytes* /*bytes*/) {
            const std::lock_guard returning(pool->mutex_);
            pool->lent_bytes_ -= mapping->capacity;
            pool->free_bytes_ += mapping->capacity;
            pool->free_.splice(pool->free_.begin(), pool->lent_, mapping);
          }};
}

void BufferPool::trim() {
  const std::lock_guard lock(mutex_);
  free_.clear();
  free_bytes_ = 0;
}

}  // namespace hopsum
