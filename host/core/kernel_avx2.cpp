#include "core/kernel_template.h"

namespace hopsum {

extern const CpuKernel kAvx2Kernel = make_kernel<Lane<uint64_t>, Lane<Words4>>("avx2", checksums::kAvx2);

}  // namespace hopsum
