#include "dataset/map_check.h"

#include <fcntl.h>

#include <algorithm>
#include <mutex>

#include "core/encoding.h"
#include "core/sponges.h"

namespace hopsum {
namespace {

void extend(std::vector<ByteRange>& ranges, ByteRange more) {
  if (more.length == 0) return;
  if (ranges.empty() || more.offset < ranges.back().offset ||
      more.offset > ranges.back().offset + ranges.back().length) {
    ranges.push_back(more);
  } else {
    ranges.back().length = std::max(ranges.back().length, more.offset + more.length - ranges.back().offset);
  }
}

std::vector<ByteRange> merged(std::vector<ByteRange> ranges) {
  std::ranges::sort(ranges, {}, &ByteRange::offset);
  std::vector<ByteRange> result;
  for (const ByteRange range : ranges) extend(result, range);
  return result;
}

// Goes on past bad sectors: a chunk that cannot be read is noted, and reads as zeros. Reads start on chunk boundaries.
class TolerantSource : public Source {
 public:
  explicit TolerantSource(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  void read(uint64_t offset, MutableBytes into) const override {
    if (try_read(offset, into)) return;
    for (size_t at = 0; at < into.size(); at += kChunkSize) {
      const MutableBytes chunk = into.subspan(at, std::min(kChunkSize, into.size() - at));
      if (into.size() > kChunkSize && try_read(offset + at, chunk)) continue;
      std::ranges::fill(chunk, 0);
      const std::lock_guard lock(mutex_);
      extend(unreadable_, {offset + at, chunk.size()});
    }
  }
  Extent extent_at(uint64_t offset) const override { return source_->extent_at(offset); }
  bool is_cached(uint64_t offset, uint64_t size) const override { return source_->is_cached(offset, size); }
  uint64_t disk() const override { return source_->disk(); }

  ByteView read_uncached(uint64_t offset, size_t size, MutableBytes room) const override {
    try {
      return source_->read_uncached(offset, size, room);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kIo) throw;
      return Source::read_uncached(offset, size, room);
    }
  }

  std::vector<ByteRange> unreadable() const { return merged(unreadable_); }

 private:
  bool try_read(uint64_t offset, MutableBytes into) const {
    try {
      source_->read(offset, into);
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kIo) throw;
      return false;
    }
  }

  std::shared_ptr<const Source> source_;
  mutable std::mutex mutex_;
  mutable std::vector<ByteRange> unreadable_;
};

// Holds leaves against a map's, from leaf number `first` on; the first chunk is number 0.
class Comparer : public Consumer {
 public:
  Comparer(MapReader map, std::string name, uint64_t first)
      : map_(std::move(map)), name_(std::move(name)), leaf_(first) {
    with_error_prefix(name_, [&] { map_.skip(first - 1); });
  }

  void on_bytes(ByteView /*bytes*/) override { throw std::logic_error("only whole leaves are compared"); }
  void on_chaining_values(ByteView cvs) override { compare({cvs.size() / zero_.size(), cvs}); }
  void on_zero_leaves(uint64_t count) override { compare({count, {}}); }

  void compare(LeafRun found) {
    for (uint64_t done = 0; done < found.count;) {
      const LeafRun saved = with_error_prefix(name_, [&] { return map_.next(found.count - done); });
      for (uint64_t index = 0; index < saved.count && !(saved.cvs.empty() && found.cvs.empty()); ++index) {
        if (cv(saved, index) != cv(found, done + index)) extend(differing, {(leaf_ + index) * kChunkSize, kChunkSize});
      }
      done += saved.count;
      leaf_ += saved.count;
    }
  }

  std::vector<ByteRange> differing;

 private:
  std::string_view cv(const LeafRun& run, uint64_t index) const {
    return chars_of(run.cvs.empty() ? zero_ : run.cvs.subspan(index * zero_.size(), zero_.size()));
  }

  MapReader map_;
  std::string name_;
  uint64_t leaf_;
  ByteView zero_ = zero_leaf_cv(map_.header().algorithm);
};

Descriptor open_map(const std::string& path) {
  return with_error_prefix(path, [&] { return FileSystem::of_this_process().open(path, O_RDONLY | O_NONBLOCK); });
}

}  // namespace

bool LeafMap::is_one(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && MapReader::looks_like_map(open_map(path).get());
}

LeafMap::LeafMap(const std::string& path)
    : path_(path),
      descriptor_(open_map(path)),
      start_(with_error_prefix(path, [&] { return MapReader(descriptor_.get()); })),
      end_(with_error_prefix(path, [&] { return start_.read_end(); })) {}

void LeafMap::check_customization(ByteView customization) const {
  if (MapHeader::digest_of(customization) != start_.header().customization_digest) {
    throw Error(ErrorKind::kIo, path_ + ": the map was made with another customization; give the same --custom");
  }
}

Damage LeafMap::check(const Range& data, ByteView customization, Engine& engine, ByteRange part) const {
  check_customization(customization);
  if (part.length == 0 || (part.offset > 0 && part.offset >= end_.size)) {
    throw Error(ErrorKind::kInvalidArgument,
                "the range holds none of the " + std::to_string(end_.size) + " bytes that the map covers");
  }
  const uint64_t begin = part.offset / kChunkSize * kChunkSize;
  const uint64_t asked_end = part.offset + std::min(part.length, end_.size - part.offset);
  const uint64_t end = std::min<uint64_t>(end_.size, (asked_end + kChunkSize - 1) / kChunkSize * kChunkSize);
  // A chunk that has been cut short counts as lost.
  const uint64_t present_end = data.size >= end ? end : std::max<uint64_t>(begin, data.size / kChunkSize * kChunkSize);

  const auto source = std::make_shared<TolerantSource>(data.source);
  const Range tolerant{source, data.offset, data.size};
  std::vector<ByteRange> ranges{{present_end, end - present_end}};
  const auto check_edge = [&](uint64_t offset, uint64_t size, ByteView suffix, const Bytes& saved) {
    Buffer scratch;
    if (offset < begin || offset + size > present_end || size == 0) return;
    if (chunk_cv(algorithm(), scratch.view_of(tolerant.part(offset, size)), suffix) != saved)
      ranges.push_back({offset, size});
  };
  check_edge(0, std::min<uint64_t>(end_.size, kChunkSize), {}, end_.first_cv);

  const uint64_t leaves_begin = std::max<uint64_t>(begin, kChunkSize),
                 leaves_end = std::min(present_end, end_.tail_offset());
  if (leaves_begin < leaves_end) {
    const auto comparer = std::make_shared<Comparer>(start_, path_, leaves_begin / kChunkSize);
    engine
        .start(tolerant.part(leaves_begin, leaves_end - leaves_begin), {algorithm()},
               {Product::kChainingValues, comparer, leaves_begin})
        .wait();
    std::ranges::copy(comparer->differing, std::back_inserter(ranges));
  }
  check_edge(end_.tail_offset(), end_.size - end_.tail_offset(), encode_suffix(customization), end_.tail_cv);

  std::vector<ByteRange> unreadable = source->unreadable();
  std::ranges::copy(unreadable, std::back_inserter(ranges));
  return {merged(std::move(ranges)), std::move(unreadable), end_.size, data.size, {begin, end - begin}};
}

Damage LeafMap::compare(const LeafMap& later) const {
  if (algorithm() != later.algorithm() ||
      start_.header().customization_digest != later.start_.header().customization_digest) {
    throw Error(ErrorKind::kIo,
                path_ + " and " + later.path_ + " were made with different functions or customizations");
  }
  const uint64_t common = std::min(end_.whole_leaves(), later.end_.whole_leaves()),
                 longer = std::max(size(), later.size());
  Comparer comparer(start_, path_, 1);
  MapReader theirs = later.start_;
  for (uint64_t done = 0; done < common;) {
    const LeafRun run = with_error_prefix(later.path_, [&] { return theirs.next(common - done); });
    comparer.compare(run);
    done += run.count;
  }
  std::vector<ByteRange>& ranges = comparer.differing;
  if (end_.first_cv != later.end_.first_cv) ranges.push_back({0, std::min<uint64_t>(longer, kChunkSize)});
  const uint64_t rest = std::min<uint64_t>(longer, (common + 1) * kChunkSize);
  if (size() != later.size() || end_.tail_cv != later.end_.tail_cv) ranges.push_back({rest, longer - rest});
  return {merged(std::move(ranges)), {}, size(), later.size(), {0, size()}};
}

std::optional<HashOutput> LeafMap::implied_digest(const Range& data, ByteView customization) const {
  check_customization(customization);
  const uint64_t first_size = std::min<uint64_t>(end_.size, kChunkSize);
  // A few bytes of a forged map could otherwise ask for weeks of zeros.
  constexpr uint64_t kMaxMissingSize = uint64_t{1} << 44;
  if (data.size < first_size || end_.size > data.size + kMaxMissingSize) return std::nullopt;
  Buffer scratch;
  const ByteView first_chunk =
      scratch.view_of({std::make_shared<TolerantSource>(data.source), data.offset, first_size});
  Hasher hasher(algorithm());
  hasher.absorb(first_chunk);
  MapReader leaves = start_;
  for (uint64_t left = end_.whole_leaves(); left > 0;) {
    const LeafRun run = with_error_prefix(path_, [&] { return leaves.next(left); });
    run.fold_into(hasher);
    left -= run.count;
  }
  if (end_.has_tail()) {
    hasher.finish_with_tail_cv(end_.tail_cv, end_.size - end_.tail_offset(), customization);
  } else {
    hasher.finish(customization);
  }
  return HashOutput::of(hasher);
}

}  // namespace hopsum
