#include "core/kernel_template.h"

namespace hopsum {

extern const CpuKernel kScalarKernel = make_kernel<Lane<uint64_t>, Lane<uint64_t>>("scalar");

#ifdef __aarch64__
extern const CpuKernel kNeonKernel = make_kernel<Lane<uint64_t>, Lane<Words2>>("neon", checksums::kNeon);
#endif

}  // namespace hopsum
