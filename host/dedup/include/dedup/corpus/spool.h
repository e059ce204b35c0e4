// What outgrows memory goes to files that have no name, so that nothing is ever left behind.
#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <queue>

#include "input/file.h"

namespace hopsum::dedup {

template <class Item>
ByteView bytes_of_items(std::span<const Item> items) {
  return {reinterpret_cast<const uint8_t*>(items.data()), items.size_bytes()};
}

// Bytes that are appended and then read anywhere. The first stay in memory.
class Spool {
 public:
  Spool(std::string folder, uint64_t memory) : folder_(std::move(folder)), memory_(memory / kPartSize * kPartSize) {}

  uint64_t size() const { return size_; }
  void append(ByteView bytes);

  // Any number of threads may read at once.
  void read(uint64_t offset, MutableBytes into) const;

  // Replaces bytes that were appended.
  void write(uint64_t offset, ByteView bytes);

  // Of one that keeps nothing in memory: its bytes, from the start. Each call ends the use of the last result.
  std::shared_ptr<File> open();

 private:
  static constexpr size_t kPartSize = size_t{1} << 20, kTailSize = size_t{32} << 10;

  int descriptor();
  void flush();

  std::string folder_;
  uint64_t memory_, size_ = 0;
  std::vector<Bytes> parts_;
  Descriptor file_;
  Bytes tail_;  // what is yet to be written to the file
};

// A spool of items of one size.
template <class Item>
class SpooledItems {
 public:
  SpooledItems(std::string folder, uint64_t memory) : spool_(std::move(folder), memory) {}

  uint64_t size() const { return spool_.size() / sizeof(Item); }
  void push_back(const Item& item) { spool_.append(bytes_of_items<Item>({&item, 1})); }
  void write(uint64_t first, std::span<const Item> items) { spool_.write(first * sizeof(Item), bytes_of_items(items)); }
  void read(uint64_t first, std::span<Item> into) const {
    spool_.read(first * sizeof(Item), {reinterpret_cast<uint8_t*>(into.data()), into.size_bytes()});
  }
  Item operator[](uint64_t index) const {
    Item item;
    read(index, {&item, 1});
    return item;
  }
  auto cursor(uint64_t first, uint64_t end) const;

 private:
  Spool spool_;
};

// Reads the items between two offsets of a spool.
template <class Item>
class SpoolCursor {
 public:
  SpoolCursor(const Spool& spool, uint64_t begin, uint64_t end, size_t memory)
      : spool_(&spool), next_(begin), end_(end), capacity_(std::max<size_t>(memory / sizeof(Item), 16)) {
    fill();
  }

  bool has_ended() const { return items_.empty(); }
  const Item& item() const { return items_[at_]; }
  void advance() {
    if (++at_ == items_.size()) fill();
  }

 private:
  void fill() {
    items_.resize(std::min<uint64_t>(capacity_, (end_ - next_) / sizeof(Item)));
    spool_->read(next_, {reinterpret_cast<uint8_t*>(items_.data()), items_.size() * sizeof(Item)});
    next_ += items_.size() * sizeof(Item);
    at_ = 0;
  }

  const Spool* spool_;
  uint64_t next_, end_;
  size_t capacity_, at_ = 0;
  std::vector<Item> items_;
};

template <class Item>
auto SpooledItems<Item>::cursor(uint64_t first, uint64_t end) const {
  return SpoolCursor<Item>(spool_, first * sizeof(Item), end * sizeof(Item), 4 * kPageSize);
}

// Sorts more items than memory holds, by merging sorted runs.
template <class Item>
class SpillSorter {
 public:
  SpillSorter(std::string folder, uint64_t memory)
      : runs_(std::move(folder), 0), capacity_(std::bit_floor(std::max<uint64_t>(memory / sizeof(Item), 16))) {}

  void add(const Item& item) {
    if (items_.size() == capacity_) spill();
    items_.push_back(item);
  }

  // Visits all in order, and forgets them.
  void drain(const std::function<void(const Item&)>& visit) {
    if (runs_.size() == 0) {
      std::sort(items_.begin(), items_.end());
      for (const Item& item : std::exchange(items_, {})) visit(item);
      return;
    }
    spill();
    std::vector<Item>().swap(items_);
    const Spool runs = std::exchange(runs_, {"", 0});
    const uint64_t run_size = capacity_ * sizeof(Item), count = (runs.size() + run_size - 1) / run_size;
    std::vector<SpoolCursor<Item>> cursors;
    const auto is_later = [&](size_t a, size_t b) { return cursors[b].item() < cursors[a].item(); };
    std::priority_queue<size_t, std::vector<size_t>, decltype(is_later)> heads(is_later);
    for (uint64_t begin = 0; begin < runs.size(); begin += run_size) {
      cursors.emplace_back(runs, begin, std::min(begin + run_size, runs.size()),
                           std::min(run_size / count, kSliceSize));
      heads.push(cursors.size() - 1);
    }
    while (!heads.empty()) {
      const size_t run = heads.top();
      heads.pop();
      visit(cursors[run].item());
      cursors[run].advance();
      if (!cursors[run].has_ended()) heads.push(run);
    }
  }

 private:
  void spill() {
    std::sort(items_.begin(), items_.end());
    runs_.append(bytes_of_items<Item>(items_));
    items_.clear();
  }

  Spool runs_;
  size_t capacity_;
  std::vector<Item> items_;
};

}  // namespace hopsum::dedup
