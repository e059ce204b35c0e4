#include <algorithm>
#include <string>

#include "core/kernel.h"
#include "core/round.h"
#include "hopsum/hasher.h"

namespace hopsum {

void keccak_p(KeccakState& state, int rounds) { keccak_p(std::span(&state, 1), rounds); }

void keccak_p(std::span<KeccakState> states, int rounds) {
  if (rounds < 1 || rounds > keccak::kMaxRounds) {
    throw Error(ErrorKind::kInvalidArgument, "Keccak-p[1600] has 1 to 24 rounds, not " + std::to_string(rounds));
  }
  const CpuKernel& kernel = best_cpu_kernel();
  const size_t lanes = kernel.wide.lanes;
  while (states.size() > 1) {
    const size_t count = std::min(lanes, states.size());
    alignas(64) uint64_t interleaved[25 * kMaxLanes] = {};
    for (size_t lane = 0; lane < count; ++lane) {
      for (size_t word = 0; word < 25; ++word) interleaved[word * lanes + lane] = states[lane][word];
    }
    kernel.wide.permute(interleaved, rounds);
    for (size_t lane = 0; lane < count; ++lane) {
      for (size_t word = 0; word < 25; ++word) states[lane][word] = interleaved[word * lanes + lane];
    }
    states = states.subspan(count);
  }
  if (!states.empty()) kernel.single.permute(states[0].data(), rounds);
}

}  // namespace hopsum
