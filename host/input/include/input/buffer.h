#pragma once

#include <memory>
#include <new>

#include "hopsum/bytes.h"

namespace hopsum {

inline constexpr size_t kPageSize = 4096;

// Uninitialized memory, aligned for direct I/O and for pinning.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size)
      : memory_(static_cast<uint8_t*>(::operator new(size, std::align_val_t{kPageSize}))), size_(size) {}

  uint8_t* data() const { return memory_.get(); }
  size_t size() const { return size_; }
  MutableBytes bytes() const { return {data(), size_}; }

  // The first `size` bytes. Growing loses the contents.
  MutableBytes room_for(size_t size) {
    if (size > size_) *this = Buffer(size);
    return {data(), size};
  }

 private:
  struct Free {
    void operator()(uint8_t* memory) const { ::operator delete(memory, std::align_val_t{kPageSize}); }
  };

  std::unique_ptr<uint8_t, Free> memory_;
  size_t size_ = 0;
};

}  // namespace hopsum
