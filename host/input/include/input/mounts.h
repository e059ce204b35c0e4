// What a file's file system or device can do.
#pragma once

#include <cstddef>

namespace hopsum {

// Whether it is a FUSE or network mount.
bool is_on_remote_mount(int descriptor);

bool has_trusted_holes(int descriptor);

// What the offset, size and address of a direct read must be multiples of. It is at least a page, or 0 if the file
// cannot be read directly.
size_t direct_read_alignment(int descriptor, bool is_block_device);

}  // namespace hopsum
