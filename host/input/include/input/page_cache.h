#pragma once

#include <sys/types.h>

#include <cstdint>

namespace hopsum {

// Whether these bytes of a file on `disk` seem to be in the page cache, from a sample of them.
bool seems_cached(int descriptor, dev_t disk, uint64_t offset, uint64_t size);

// Whether the kernel says that all of them are. This reads nothing.
bool is_surely_cached(int descriptor, uint64_t offset, uint64_t size);

}  // namespace hopsum
