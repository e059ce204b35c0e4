#include "engine/gpu_queue.h"

#include <sys/mman.h>

#include <algorithm>

#include "engine/gpu_checks.h"

namespace hopsum {

Staging::Staging(size_t capacity) : capacity_(capacity) {
  const size_t size = capacity + kTestRoomSize;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  all_ = {static_cast<uint8_t*>(memory), size};
  madvise(memory, size, MADV_DONTFORK);
  madvise(memory, size, MADV_HUGEPAGE);  // these are quicker to pin and to fill
}

Staging::~Staging() { munmap(all_.data(), all_.size()); }

std::vector<GpuQueue> open_queues(Device& device, size_t count, size_t capacity, size_t least_capacity) {
  std::vector<GpuQueue> opened;
  while (opened.size() < count) {
    try {
      GpuQueue next{std::make_shared<Staging>(capacity), nullptr};
      next.queue = device.open_queue(next.staging->all());
      if (opened.empty()) self_test(next.staging->test_room(), [&](const auto& work) { return next.queue->run(work); });
      opened.push_back(std::move(next));
    } catch (const DeviceFault&) {
      throw;
    } catch (const std::exception&) {
      if (capacity <= least_capacity && opened.empty()) throw;
      if (capacity <= least_capacity) break;
      capacity = std::max(capacity / 2, least_capacity);
    }
  }
  return opened;
}

}  // namespace hopsum
