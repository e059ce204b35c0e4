#include "image/block_cache.h"

#include <algorithm>
#include <list>

#include "support/url.h"

namespace hopsum {
namespace {

// Enough blocks for each of the readers to work in one, and for the tables besides.
constexpr uint64_t kCachedBlockSize = uint64_t{512} << 10;
constexpr size_t kMaxCachedBlocks = 64;

class BlockCache : public Source {
 public:
  explicit BlockCache(std::shared_ptr<const Source> file) : file_(std::move(file)) {}

  std::optional<uint64_t> size() const override { return file_->size(); }
  void check_unchanged() const override { file_->check_unchanged(); }
  bool is_cached(uint64_t /*offset*/, uint64_t /*size*/) const override { return false; }
  uint64_t disk() const override { return kNetworkDisk; }

  void read(uint64_t offset, MutableBytes into) const override {
    const uint64_t total = *size();
    if (into.size() >= kCachedBlockSize || offset > total || into.size() > total - offset)
      return file_->read(offset, into);
    while (!into.empty()) {
      const std::shared_ptr<Block> block = block_at(offset - offset % kCachedBlockSize);
      const std::lock_guard lock(block->mutex);
      if (block->bytes.empty()) {
        Bytes fetched(std::min(kCachedBlockSize, total - block->start));
        file_->read(block->start, fetched);
        block->bytes = std::move(fetched);
      }
      const size_t count = std::min<uint64_t>(into.size(), block->start + block->bytes.size() - offset);
      std::copy_n(&block->bytes[offset - block->start], count, into.begin());
      offset += count;
      into = into.subspan(count);
    }
  }

 private:
  struct Block {
    uint64_t start = 0;
    std::mutex mutex;  // guards the one below
    Bytes bytes;
  };

  std::shared_ptr<Block> block_at(uint64_t start) const {
    const std::lock_guard lock(mutex_);
    if (const auto found = std::ranges::find(blocks_, start, &Block::start); found != blocks_.end()) {
      blocks_.splice(blocks_.begin(), blocks_, found);
    } else {
      blocks_.emplace_front(std::make_shared<Block>())->start = start;
    }
    if (blocks_.size() > kMaxCachedBlocks) blocks_.pop_back();
    return blocks_.front();
  }

  const std::shared_ptr<const Source> file_;
  mutable std::mutex mutex_;                          // guards the one below
  mutable std::list<std::shared_ptr<Block>> blocks_;  // the latest used comes first
};

}  // namespace

Opened with_block_cache(Opened file) {
  if (file.source->disk() != kNetworkDisk) return file;
  if (!file.source->size()) throw no_ranges();
  file.source = std::make_shared<BlockCache>(file.source);
  return file;
}

}  // namespace hopsum
