#include "hopsum/source.h"

#include <algorithm>
#include <utility>

#include "hopsum/error.h"

namespace hopsum {
namespace {

// Enough for a thread on every multiprocessor of a large GPU.
constexpr uint64_t kDeviceSliceSize = uint64_t{64} << 20;

class MemorySource : public Source {
 public:
  MemorySource(Memory memory, std::shared_ptr<const void> owner) : memory_(memory), owner_(std::move(owner)) {}

  void read(uint64_t offset, MutableBytes into) const override {
    if (memory_.is_on_device()) throw Error(ErrorKind::kInvalidArgument, "data on a GPU is hashed only by that GPU");
    std::copy_n(memory_.data + offset, into.size(), into.data());
  }
  Memory memory(uint64_t offset, uint64_t /*size*/) const override {
    return {memory_.data + offset, memory_.kind, memory_.gpu};
  }
  uint64_t slice_size() const override { return memory_.is_on_device() ? kDeviceSliceSize : kSliceSize; }

 private:
  Memory memory_;
  std::shared_ptr<const void> owner_;
};

class ScatteredSource : public Source {
 public:
  ScatteredSource(std::span<const ByteView> pieces, std::shared_ptr<const void> owner) : owner_(std::move(owner)) {
    const uint8_t* adjacent = nullptr;
    for (const ByteView piece : pieces) {
      if (piece.empty()) continue;
      if (piece.data() != adjacent) runs_.push_back({piece.data(), size_, 0});
      runs_.back().end = size_ += piece.size();
      adjacent = piece.data() + piece.size();
    }
  }

  std::optional<uint64_t> size() const override { return size_; }

  void read(uint64_t offset, MutableBytes into) const override {
    for (auto run = run_at(offset); !into.empty(); ++run) {
      const size_t count = std::min<uint64_t>(into.size(), run->end - offset);
      std::copy_n(run->data + (offset - run->begin), count, into.data());
      into = into.subspan(count);
      offset += count;
    }
  }

  Memory memory(uint64_t offset, uint64_t size) const override {
    const ByteView piece = piece_at(offset);
    return size <= piece.size() ? Memory{piece.data()} : Memory();
  }

  ByteView piece_at(uint64_t offset) const override {
    const auto run = run_at(offset);
    return run == runs_.end() ? ByteView() : ByteView(run->data + (offset - run->begin), run->end - offset);
  }

 private:
  struct Run {
    const uint8_t* data;
    uint64_t begin, end;
  };

  std::vector<Run>::const_iterator run_at(uint64_t offset) const {
    return std::ranges::upper_bound(runs_, offset, {}, &Run::end);
  }

  std::vector<Run> runs_;
  uint64_t size_ = 0;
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

  ByteView piece_at(uint64_t offset) const override {
    return offset < first_.size ? first_.piece_at(offset) : second_.piece_at(offset - first_.size);
  }

 private:
  Range first_, second_;
};

}  // namespace

void Source::read(uint64_t /*offset*/, MutableBytes /*into*/) const {
  throw Error(ErrorKind::kInvalidArgument, "this source cannot be read at an offset");
}

size_t Source::read_next(MutableBytes /*into*/, const std::atomic<bool>* /*stop*/) {
  throw Error(ErrorKind::kInvalidArgument, "this source is not a stream");
}

ByteView Source::read_uncached(uint64_t offset, size_t size, MutableBytes room) const {
  read(offset, room.first(size));
  return room.first(size);
}

Range Range::take(uint64_t count) {
  if (count == size) return std::exchange(*this, {});
  Range taken = part(0, count);
  offset += count;
  size -= count;
  return taken;
}

ByteView Range::piece_at(uint64_t start) const {
  if (start >= size) return {};
  if (const Memory rest = source->memory(offset + start, size - start); rest.data != nullptr && !rest.is_on_device())
    return {rest.data, size - start};
  const ByteView piece = source->piece_at(offset + start);
  return piece.first(std::min<uint64_t>(piece.size(), size - start));
}

Range range_over(ByteView bytes, std::shared_ptr<const void> owner) {
  return range_over(Memory{bytes.data()}, bytes.size(), std::move(owner));
}

Range range_over(Memory memory, uint64_t size, std::shared_ptr<const void> owner) {
  return {std::make_shared<MemorySource>(memory, std::move(owner)), 0, size};
}

Range range_over_all(std::span<const ByteView> pieces, std::shared_ptr<const void> owner) {
  const auto source = std::make_shared<ScatteredSource>(pieces, std::move(owner));
  return {source, 0, *source->size()};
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

}  // namespace hopsum
