#pragma once

#include "hopsum/operation.h"
#include "manifest/float_cast.h"

namespace hopsum {

struct LeafDifferences {
  uint64_t leaves = 0;        // of 8 KiB; the first chunk and the tail count too
  uint64_t first_offset = 0;  // of the first byte that differs, if any does

  void add(const LeafDifferences& later) {
    if (leaves == 0) first_offset = later.first_offset;
    leaves += later.leaves;
  }
};

// Compares the bytes of an operation with Product::kBytes to those of `other`, from `position` on.
class LeafComparer : public Consumer {
 public:
  // If one side was cast to a type, any NaN of that type equals any other, since processors differ in the bits that
  // they give one.
  LeafComparer(Range other, uint64_t position, std::optional<FloatType> cast)
      : other_(std::move(other)), position_(position), cast_(cast) {}

  void on_bytes(ByteView bytes) override;

  const LeafDifferences& differences() const { return differences_; }

 private:
  // The index of the first byte that differs, or the size if none does. Both start at `position_`.
  size_t first_difference(ByteView ours, ByteView theirs) const;

  Range other_;
  uint64_t position_;
  std::optional<FloatType> cast_;
  uint64_t counted_until_ = 0;  // the end of the last leaf that differs
  LeafDifferences differences_;
};

}  // namespace hopsum
