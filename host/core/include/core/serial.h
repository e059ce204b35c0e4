// The functions that have no tree. One message cannot be split, but many can share the SIMD lanes.
#pragma once

#include "checksums/checksums.h"
#include "core/kernel.h"
#include "hopsum/algorithm.h"

namespace hopsum {

inline checksums::Function checksum_of(const Algorithm& algorithm) {
  return static_cast<checksums::Function>(algorithm.id - kMd5.id);
}

// The byte that ends a sponge's message.
inline uint8_t domain_of(const Algorithm& algorithm, std::optional<uint8_t> asked) {
  return algorithm.construction == Construction::kSha3 ? 0x06 : asked.value_or(kDefaultDomain);
}

// How many messages keep one core's lanes full.
size_t lanes_of(const CpuKernel& kernel, const Algorithm& algorithm);

// Gives each state its whole blocks. Not for several functions at once.
void absorb_runs(const CpuKernel& kernel, const Algorithm& algorithm, std::span<LaneRun> runs);

// As hash_batch_on, for MD5, SHA-1 and SHA-2, and for several functions at once.
void hash_checksum_batch(const CpuKernel& kernel, const Algorithm& algorithm, std::span<const ByteView> messages,
                         uint8_t* digests);
void hash_batch_with_each(const CpuKernel& kernel, const Algorithm& several, std::span<const ByteView> messages,
                          uint8_t* digests);

}  // namespace hopsum
