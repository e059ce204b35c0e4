#pragma once

#include <limits>
#include <memory>

#include "hopsum/bytes.h"
#include "input/buffer.h"

namespace hopsum {

inline constexpr size_t kSliceSize = size_t{1} << 20;

struct Extent {
  bool is_hole = false;
  uint64_t end = std::numeric_limits<uint64_t>::max();
};

// Bytes that any thread can fetch, whenever it has a buffer for them: a file, a network message, plain memory.
class Source {
 public:
  virtual ~Source() = default;

  // Fills all of `into`, or throws.
  virtual void read(uint64_t offset, MutableBytes into) const = 0;

  // Where the bytes lie, if they need no copy.
  virtual const uint8_t* memory() const { return nullptr; }

  // The run of data, or of known zeros, that `offset` lies in.
  virtual Extent extent_at(uint64_t /*offset*/) const { return {}; }

  // How much of it makes a good unit of work.
  virtual uint64_t slice_size() const { return kSliceSize; }

  // Whether reads out of order would be slow, as on a spinning disk.
  virtual bool prefers_order() const { return false; }
};

// Part of a source, which it keeps alive.
struct Range {
  std::shared_ptr<const Source> source;
  uint64_t offset = 0;
  uint64_t size = 0;

  Range part(uint64_t start, uint64_t count) const { return {source, offset + start, count}; }

  // Removes and returns the first `count` bytes. An emptied range lets go of its source.
  Range take(uint64_t count);

  void read(uint8_t* into) const { source->read(offset, {into, size}); }

  // The bytes where they lie, or else read into `scratch`.
  ByteView view(Buffer& scratch) const;
};

// `owner`, if any, is released with the last range over the bytes.
Range range_over(ByteView bytes, std::shared_ptr<const void> owner = nullptr);
Range range_owning(Bytes bytes);
Range range_of_zeros(uint64_t count);
Range join_ranges(Range first, Range second);

// A copy in memory, read now.
Range load(const Range& range);

}  // namespace hopsum
