#pragma once

#include <memory>
#include <new>

#include "hopsum/source.h"

namespace hopsum {

inline constexpr size_t kPageSize = 4096;

inline uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

// Uninitialized memory, aligned for direct I/O and for pinning.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size, size_t alignment = kPageSize)
      : memory_(static_cast<uint8_t*>(::operator new(size, std::align_val_t{alignment})), Free{alignment}),
        size_(size) {}

  uint8_t* data() const { return memory_.get(); }
  size_t size() const { return size_; }
  MutableBytes bytes() const { return {data(), size_}; }

  // Returns the bytes of a range on the host. If they are not already in one piece of memory, they are read into this
  // buffer, which grows to fit.
  ByteView view_of(const Range& range) {
    if (range.size == 0) return {};
    if (const Memory memory = range.memory(); memory.data != nullptr && !memory.is_on_device())
      return {memory.data, range.size};
    if (range.size > size_) *this = Buffer(range.size);
    range.read(data());
    return {data(), range.size};
  }

 private:
  struct Free {
    size_t alignment;
    void operator()(uint8_t* memory) const { ::operator delete(memory, std::align_val_t{alignment}); }
  };

  std::unique_ptr<uint8_t, Free> memory_{nullptr, Free{kPageSize}};
  size_t size_ = 0;
};

}  // namespace hopsum
