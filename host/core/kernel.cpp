#include "core/kernel.h"

#include <vector>

#include "hopsum/hasher.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

namespace hopsum {

extern const CpuKernel kScalarKernel, kAvx2Kernel, kAvx2ScalarKernel, kAvx512Kernel, kNeonKernel, kNeonSha3Kernel;

namespace {

std::vector<const CpuKernel*> supported_kernels() {
  std::vector<const CpuKernel*> kernels;
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl")) kernels.push_back(&kAvx512Kernel);
    // AMD's integer units are apart from its vector units; Intel's share ports with them.
    const bool idle_integer_units = __builtin_cpu_is("amd");
    kernels.push_back(idle_integer_units ? &kAvx2ScalarKernel : &kAvx2Kernel);
    kernels.push_back(idle_integer_units ? &kAvx2Kernel : &kAvx2ScalarKernel);
  }
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_SHA3) != 0) kernels.push_back(&kNeonSha3Kernel);
  kernels.push_back(&kNeonKernel);
#endif
  kernels.push_back(&kScalarKernel);
  return kernels;
}

}  // namespace

std::span<const CpuKernel* const> cpu_kernels() {
  // Never destroyed: a thread that was given up on as hung may wake while the process exits.
  static const auto* const kernels = new std::vector(supported_kernels());
  return *kernels;
}

const CpuKernel& best_cpu_kernel() { return *cpu_kernels().front(); }

}  // namespace hopsum
