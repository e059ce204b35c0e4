#pragma once

#include <algorithm>

#include "core/kernel.h"
#include "helpers/support.h"

namespace hopsum::test {

extern const CpuKernel kEightLaneKernel, kTwoLaneKernel;

inline std::vector<std::string> kernel_names() {
  std::vector<std::string> names{kEightLaneKernel.name, kTwoLaneKernel.name};
  for (const CpuKernel* kernel : cpu_kernels()) names.emplace_back(kernel->name);
  return names;
}

// A suite that runs once for each kernel.
class KernelTest : public ::testing::TestWithParam<std::string> {
 protected:
  static const CpuKernel& kernel() {
    for (const CpuKernel* kernel : cpu_kernels()) {
      if (GetParam() == kernel->name) return *kernel;
    }
    return GetParam() == kEightLaneKernel.name ? kEightLaneKernel : kTwoLaneKernel;
  }
};

}  // namespace hopsum::test
