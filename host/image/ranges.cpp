#include "image/ranges.h"

#include <algorithm>

namespace hopsum {

void extend(std::vector<ByteRange>& ranges, ByteRange more) {
  if (more.length == 0) return;
  if (ranges.empty() || more.offset < ranges.back().offset || more.offset > ranges.back().end()) {
    ranges.push_back(more);
  } else {
    ranges.back().length = std::max(ranges.back().length, more.end() - ranges.back().offset);
  }
}

std::vector<ByteRange> merged(std::vector<ByteRange> ranges) {
  std::ranges::sort(ranges, {}, &ByteRange::offset);
  std::vector<ByteRange> result;
  for (const ByteRange range : ranges) extend(result, range);
  return result;
}

std::vector<ByteRange> without(const std::vector<ByteRange>& ranges, const std::vector<ByteRange>& removed) {
  std::vector<ByteRange> left;
  auto next = removed.begin();
  for (const ByteRange range : ranges) {
    uint64_t offset = range.offset;
    for (; next != removed.end() && next->offset < range.end(); ++next) {
      if (next->offset > offset) extend(left, {offset, next->offset - offset});
      offset = std::max(offset, next->end());
      if (next->end() > range.end()) break;  // it may cover the next range too
    }
    if (offset < range.end()) extend(left, {offset, range.end() - offset});
  }
  return left;
}

}  // namespace hopsum
