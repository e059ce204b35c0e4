#pragma once

#include <cstddef>
#include <cstdint>

#include "core/inline.h"

namespace hopsum {

// Prefetches `kWords` words at `offset` in each input, since the hardware cannot follow so many short streams.
// A prefetch past the input's end is harmless.
template <int kInputs, int kWords>
HOPSUM_INLINE void prefetch_blocks(const uint8_t* const* inputs, size_t offset) {
  HOPSUM_UNROLL
  for (int input = 0; input < kInputs; ++input) {
    HOPSUM_UNROLL
    for (int line = 0; line < kWords * 8; line += 64) __builtin_prefetch(inputs[input] + offset + line);
  }
}

}  // namespace hopsum
