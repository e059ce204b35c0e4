#pragma once

#include <cstddef>
#include <cstring>

namespace hopsum {

// Zeroes memory in a way that the compiler may not drop.
inline void wipe(void* memory, size_t size) {
  if (size > 0) explicit_bzero(memory, size);
}

// Zeroes what the functions that just returned left on the stack.
[[gnu::noinline]] inline void wipe_stack() {
  char frames[48 * 1024];
  explicit_bzero(frames, sizeof frames);
}

}  // namespace hopsum
