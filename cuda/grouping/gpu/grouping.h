#pragma once

#include "dedup/grouping/grouping.h"

namespace hopsum::cuda {

// For GroupingOptions::gpu. Empty in a build without CUDA.
GpuGrouping gpu_grouping();

}  // namespace hopsum::cuda
