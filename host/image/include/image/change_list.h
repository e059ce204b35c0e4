#pragma once

#include "image/image.h"

namespace hopsum {

// The bytes of an image that may have changed, in order. The list has lines of OFFSET LENGTH, or is a dirty bitmap as
// `nbdinfo --map` prints it, with or without --json. "-" is standard input.
// Throws for an allocation map, and for a range that starts at `disk_size` or later. Errors name the list.
std::vector<ByteRange> read_change_list(const std::string& path, uint64_t disk_size);

}  // namespace hopsum
