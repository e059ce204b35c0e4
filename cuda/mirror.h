#pragma once

#include <vector>

#include "resources.h"

namespace hopsum::cuda {

// Memory that can grow, but loses its contents when it does. Outgrown allocations are kept, since freeing one waits for
// all work on the device, even another library's. Growing fourfold keeps them to a quarter of the total.
template <class Owner, Owner (*kAllocate)(size_t)>
class GrowingMemory {
 public:
  void reserve(size_t size) {
    if (size <= capacity_) return;
    size_t capacity = size_t{64} << 10;
    while (capacity < size) capacity *= 4;
    generations_.push_back(kAllocate(capacity));
    capacity_ = capacity;
  }
  uint8_t* get() const { return generations_.empty() ? nullptr : generations_.back().get(); }

 private:
  std::vector<Owner> generations_;
  size_t capacity_ = 0;
};

// The same number of bytes on the device and in pinned memory.
class Mirror {
 public:
  void reserve(size_t size) {
    device_.reserve(size);
    host_.reserve(size);
  }

  uint8_t* host() const { return host_.get(); }
  uint8_t* device() const { return device_.get(); }
  void upload(size_t size, cudaStream_t stream) const { copy_async(device(), host(), size, stream); }
  void download(size_t size, cudaStream_t stream) const { copy_async(host(), device(), size, stream); }

  // Uploads a table, and returns a view of the device's copy.
  template <class Row>
  std::span<const Row> send(std::span<const Row> rows, cudaStream_t stream) {
    reserve(rows.size_bytes());
    std::copy(rows.begin(), rows.end(), reinterpret_cast<Row*>(host()));
    upload(rows.size_bytes(), stream);
    return {reinterpret_cast<const Row*>(device()), rows.size()};
  }

 private:
  GrowingMemory<PinnedMemory, allocate_pinned> host_;
  GrowingMemory<DeviceMemory, allocate_on_device> device_;
};

}  // namespace hopsum::cuda
