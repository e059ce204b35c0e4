#include "input/source.h"

#include <algorithm>
#include <utility>

namespace hopsum {
namespace {

class MemorySource : public Source {
 public:
  MemorySource(const uint8_t* bytes, std::shared_ptr<const void> owner) : bytes_(bytes), owner_(std::move(owner)) {}
  void read(uint64_t offset, MutableBytes into) const override {
    std::copy_n(bytes_ + offset, into.size(), into.data());
  }
  const uint8_t* memory() const override { return bytes_; }

 private:
  const uint8_t* bytes_;
  std::shared_ptr<const void> owner_;
};

class ZeroSource : public Source {
 public:
  void read(uint64_t /*offset*/, MutableBytes into) const override { std::ranges::fill(into, 0); }
  Extent extent_at(uint64_t /*offset*/) const override { return {.is_hole = true}; }
};

class JoinedSource : public Source {
 public:
  JoinedSource(Range first, Range second) : first_(std::move(first)), second_(std::move(second)) {}

  void read(uint64_t offset, MutableBytes into) const override {
    const uint64_t from_first = offset < first_.size ? std::min<uint64_t>(into.size(), first_.size - offset) : 0;
    if (from_first > 0) first_.part(offset, from_first).read(into.data());
    if (from_first == into.size()) return;
    second_.part(offset + from_first - first_.size, into.size() - from_first).read(into.data() + from_first);
  }

 private:
  Range first_, second_;
};

}  // namespace

Range Range::take(uint64_t count) {
  if (count == size) return std::exchange(*this, {});
  Range taken = part(0, count);
  offset += count;
  size -= count;
  return taken;
}

ByteView Range::view(Buffer& scratch) const {
  if (size == 0) return {};
  if (const uint8_t* memory = source->memory()) return {memory + offset, size};
  const MutableBytes room = scratch.room_for(size);
  read(room.data());
  return room;
}

Range range_over(ByteView bytes, std::shared_ptr<const void> owner) {
  return {std::make_shared<MemorySource>(bytes.data(), std::move(owner)), 0, bytes.size()};
}

Range range_owning(Bytes bytes) {
  const auto owner = std::make_shared<const Bytes>(std::move(bytes));
  return range_over(*owner, owner);
}

Range range_of_zeros(uint64_t count) { return {std::make_shared<ZeroSource>(), 0, count}; }

Range join_ranges(Range first, Range second) {
  const uint64_t size = first.size + second.size;
  return {std::make_shared<JoinedSource>(std::move(first), std::move(second)), 0, size};
}

Range load(const Range& range) {
  const auto buffer = std::make_shared<Buffer>(range.size);
  range.read(buffer->data());
  return range_over(buffer->bytes(), buffer);
}

}  // namespace hopsum
