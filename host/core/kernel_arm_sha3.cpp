#include "core/kernel_template.h"

namespace hopsum {

extern const CpuKernel kNeonSha3Kernel = make_kernel<Lane<uint64_t>, Lane<Words2>>("neon-sha3", checksums::kNeon);

}  // namespace hopsum
