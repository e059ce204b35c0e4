// Sets of bytes, as lists of ranges that are in order and do not overlap.
#pragma once

#include "hopsum/image.h"

namespace hopsum {

// Appends a range, or joins it to the last one if it starts within that one or right after it.
void extend(std::vector<ByteRange>& ranges, ByteRange more);

// Sorts any ranges, and joins those that touch.
std::vector<ByteRange> merged(std::vector<ByteRange> ranges);

std::vector<ByteRange> without(const std::vector<ByteRange>& ranges, const std::vector<ByteRange>& removed);

inline std::vector<ByteRange> in_both(const std::vector<ByteRange>& ranges, const std::vector<ByteRange>& others) {
  return without(ranges, without(ranges, others));
}

}  // namespace hopsum
