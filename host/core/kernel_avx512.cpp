#include "core/kernel_template.h"

namespace hopsum {

extern const CpuKernel kAvx512Kernel = make_kernel<LoneVectorLane, Lane<Words8>>("avx512");

}  // namespace hopsum
