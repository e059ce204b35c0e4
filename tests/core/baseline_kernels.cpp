// The widest lane types, compiled for the baseline processor, so that every machine tests them.
#include "core/kernel_template.h"

namespace hopsum::test {

extern const CpuKernel kEightLaneKernel = make_kernel<Lane<uint64_t>, Lane<Words8>>("baseline-x8");
extern const CpuKernel kTwoLaneKernel = make_kernel<Lane<uint64_t>, Lane<Words2>>("baseline-x2");

}  // namespace hopsum::test
