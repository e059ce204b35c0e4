#pragma once

#include <cstdint>

namespace hopsum {

// One sponge over `head` followed by `tail`: the unit of work of a SIMD lane or a GPU thread in a batch.
struct SpongeJob {
  // A special `domain`: absorb only the whole blocks, and add no padding. The output may then be the whole state.
  static constexpr uint8_t kUnfinished = 0;

  const uint8_t* head;
  const uint8_t* tail;
  uint8_t* output;
  uint32_t head_size;
  uint32_t tail_size;
  uint32_t output_size;
  uint8_t domain;
};

}  // namespace hopsum
