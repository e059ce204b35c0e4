#pragma once

#include "engine/slice.h"

namespace hopsum {

// Hashes a slice of leaves or messages on the calling thread. A failure is in the result.
SliceResult hash_on_cpu(const CpuKernel& kernel, const Slice& slice);

}  // namespace hopsum
