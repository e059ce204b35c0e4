// Stands in for grouping.cu when HOPSUM_CUDA is off.
#include "gpu/grouping.h"

hopsum::GpuGrouping hopsum::cuda::gpu_grouping() { return {}; }
