// Keeps a kernel's lanes full, with leaves or with sponges of any length.
#pragma once

#include <span>

#include "core/kernel.h"
#include "core/sponge_job.h"
#include "hopsum/algorithm.h"

namespace hopsum {

// `leaves` is whole leaves. A leaf of zeros is not hashed.
void hash_leaves_on(const CpuKernel& kernel, const Algorithm& algorithm, ByteView leaves, uint8_t* cvs);
// The same for leaves that lie apart, one in each view.
void hash_leaves_on(const CpuKernel& kernel, const Algorithm& algorithm, std::span<const ByteView> leaves,
                    uint8_t* cvs);

// Neighbouring jobs share a SIMD call, which lasts as long as the longest of them. So sort `jobs` by length first.
void run_sponges(const CpuKernel& kernel, const Algorithm& algorithm, std::span<const SpongeJob> jobs);

bool is_zero_leaf(const uint8_t* leaf);
ByteView zero_leaf_cv(const Algorithm& algorithm);

}  // namespace hopsum
