// The gear hash of sixteen stretches at once, on AVX-512. It only says where to look.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hopsum::dedup {

inline constexpr size_t kSieveStreams = 16, kSieveBlockSize = 32;

// Runs over `blocks` blocks from each of `starts`, beginning with a hash of 0. Sets bit s of hits[b] if stream s had a
// hash under `limit` in block b. `nibbles` is the 16 values for a byte's low half, and then the 16 for its high half.
void sieve_avx512(const uint32_t* nibbles, const uint8_t* const* starts, size_t blocks, uint32_t limit, uint16_t* hits);

}  // namespace hopsum::dedup
