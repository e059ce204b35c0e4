#include "image/map_check.h"

#include <fcntl.h>

#include <algorithm>

#include "core/sponges.h"
#include "support/url.h"

namespace hopsum {
namespace {

// Compares the leaves that it is given with a map's, from chunk number `first` on. The first leaf is number 1.
class Comparer : public Consumer {
 public:
  Comparer(MapReader map, uint64_t first) : map_(std::move(map)), leaf_(first) { map_.skip(first - 1); }

  void on_chaining_values(ByteView cvs) override { compare({cvs.size() / zero_.size(), cvs}); }
  void on_zero_leaves(uint64_t count) override { compare({count, {}}); }

  void compare(LeafRun found) {
    for (uint64_t done = 0; done < found.count;) {
      const LeafRun saved = map_.next(found.count - done);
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
  uint64_t leaf_;
  ByteView zero_ = zero_leaf_cv(map_.header().algorithm);
};

Descriptor open_map(const std::string& path) {
  require_local(path);
  return with_error_prefix(path, [&] { return FileSystem::of_this_process().open(path, O_RDONLY | O_NONBLOCK); });
}

}  // namespace

bool is_leaf_map(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         RecordReader(open_map(path).get()).starts_with(kMapMagic);
}

LeafMap::LeafMap(const std::string& path)
    : descriptor_(open_map(path)),
      start_(descriptor_.get(), path),
      end_(with_error_prefix(path, [&] { return start_.read_end(); })) {}

Damage LeafMap::check(Image& image, ByteView customization, ByteRange part) const {
  const uint64_t found_size = image.size.value_or(0);
  if (part.length == 0 || (part.offset > 0 && part.offset >= end_.size)) {
    throw Error(ErrorKind::kInvalidArgument,
                "the range holds none of the " + std::to_string(end_.size) + " bytes that the map covers");
  }
  const uint64_t begin = part.offset / kChunkSize * kChunkSize;
  const uint64_t asked_end = part.offset + std::min(part.length, end_.size - part.offset);
  const uint64_t end = std::min<uint64_t>(end_.size, (asked_end + kChunkSize - 1) / kChunkSize * kChunkSize);
  // A chunk that has been cut short counts as lost.
  const uint64_t present_end =
      found_size >= end ? end : std::max<uint64_t>(begin, found_size / kChunkSize * kChunkSize);

  const auto comparer =
      std::make_shared<Comparer>(start_, std::clamp<uint64_t>(begin / kChunkSize, 1, end_.whole_leaves() + 1));
  ImageReport found = present_end == begin
                          ? ImageReport()
                          : image.scan({algorithm(), algorithm().default_length, copy_of(customization)},
                                       {begin, present_end - begin}, end_.size, comparer);
  std::vector<ByteRange> ranges = std::move(comparer->differing);
  ranges.push_back({present_end, end - present_end});
  if (begin == 0 && present_end > 0 && found.first_cv != end_.first_cv)
    ranges.push_back({0, std::min<uint64_t>(end_.size, kChunkSize)});
  if (present_end > end_.tail_offset() && found.tail_cv != end_.tail_cv)
    ranges.push_back({end_.tail_offset(), end_.size - end_.tail_offset()});
  std::ranges::copy(found.unreadable, std::back_inserter(ranges));
  return {merged(std::move(ranges)), std::move(found.unreadable),           end_.size, found_size,
          {begin, end - begin},      part.length <= end_.size - part.offset};
}

Damage LeafMap::compare(const LeafMap& later) const {
  if (algorithm() != later.algorithm() || header().customization_digest != later.header().customization_digest) {
    throw Error(ErrorKind::kIo,
                path() + " and " + later.path() + " were made with different functions or customizations");
  }
  const uint64_t common = std::min(end_.whole_leaves(), later.end_.whole_leaves()),
                 longer = std::max(size(), later.size());
  Comparer comparer(start_, 1);
  later.start_.runs(common)([&](LeafRun run) { comparer.compare(run); });
  std::vector<ByteRange>& ranges = comparer.differing;
  if (end_.first_cv != later.end_.first_cv) ranges.push_back({0, std::min<uint64_t>(longer, kChunkSize)});
  const uint64_t rest = std::min<uint64_t>(longer, (common + 1) * kChunkSize);
  if (size() != later.size() || end_.tail_cv != later.end_.tail_cv) ranges.push_back({rest, longer - rest});
  return {merged(std::move(ranges)), {}, size(), later.size(), {0, size()}};
}

std::optional<HashOutput> LeafMap::implied_digest(Image& image, const Parameters& parameters) const {
  const uint64_t found_size = image.size.value_or(0);
  if (found_size < std::min<uint64_t>(end_.size, kChunkSize) || end_.size > found_size + kMaxMissingSize)
    return std::nullopt;
  return image.implied_digest(parameters, end_, start_.runs(end_.whole_leaves()));
}

}  // namespace hopsum
