#include "product/gpu_limit.h"

#ifdef HOPSUM_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

namespace hopsum::bench {

Ceiling logic_units_limit(const Algorithm& algorithm) {
  constexpr double kInstructionsPerRound = 180;  // 90 steps, on two halves of each lane
  constexpr double kInstructionsPerCycle = 64;   // for each multiprocessor
  int multiprocessors = 0, kilohertz = 0;        // NOLINT(misc-const-correctness)
#ifdef HOPSUM_HAS_CUDA
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
  cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, 0);
#endif
  const double bytes_per_cycle = kInstructionsPerCycle * algorithm.rate / (kInstructionsPerRound * algorithm.rounds);
  return {"its logic units, on paper", 1e-6 * kilohertz * multiprocessors * bytes_per_cycle};
}

}  // namespace hopsum::bench
