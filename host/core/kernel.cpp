#include "core/kernel.h"

#include <vector>

#include "hopsum/hasher.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

namespace hopsum {

extern const CpuKernel kScalarKernel, kAvx2Kernel, kAvx512Kernel, kNeonKernel, kNeonSha3Kernel;

namespace {

std::vector<const CpuKernel*> supported_kernels() {
  std::vector<const CpuKernel*> kernels;
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
      kernels.push_back(&kAvx512Kernel);
    kernels.push_back(&kAvx2Kernel);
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
