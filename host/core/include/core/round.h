// Runs the round of round_steps.h, for the scalar, SIMD and CUDA code.
//
// A lane type holds one 64-bit lane of each of `kWidth` states, and provides:
//   a ^ b, xor3(a, b, c), chi(a, b, c), a.rotl<N>(), Lane::broadcast(word), and kHasTernaryLogic.
#pragma once

#include <cstdint>
#include <utility>

#include "core/round_steps.h"

namespace hopsum::keccak {

inline constexpr int kMaxRounds = 24;

struct RoundConstants {
  uint64_t of[kMaxRounds];
};

// FIPS 202, algorithms 5 and 6.
HOPSUM_INLINE constexpr RoundConstants round_constants() {
  RoundConstants constants{};
  unsigned lfsr = 1;
  for (uint64_t& constant : constants.of) {
    for (int bit = 0; bit < 7; ++bit) {
      constant |= uint64_t{lfsr & 1} << ((1 << bit) - 1);
      lfsr = (lfsr << 1) ^ ((lfsr >> 7) * 0x171);
    }
  }
  return constants;
}

template <int kIndex, class Lane>
HOPSUM_INLINE void run_step(Lane (&values)[kValues], [[maybe_unused]] uint64_t constant) {
  constexpr Step kStep = make_round(Lane::kHasTernaryLogic).steps[kIndex];
  Lane& result = values[kStep.to];
  const Lane& a = values[kStep.a];
  if constexpr (kStep.op == Op::kXor) result = a ^ values[kStep.b];
  if constexpr (kStep.op == Op::kXor3) result = xor3(a, values[kStep.b], values[kStep.c]);
  if constexpr (kStep.op == Op::kRotate) result = a.template rotl<kStep.bits>();
  if constexpr (kStep.op == Op::kChi) result = chi(a, values[kStep.b], values[kStep.c]);
  if constexpr (kStep.op == Op::kIota) result = a ^ Lane::broadcast(constant);
}

template <int kFirst, class Lane, int... kOffsets>
HOPSUM_INLINE void run_steps(Lane (&values)[kValues], uint64_t constant,
                             std::integer_sequence<int, kOffsets...> /*offsets*/) {
  (run_step<kFirst + kOffsets>(values, constant), ...);
}

// Every index is a constant, so the values live in registers and the copies cost nothing.
template <class Lane>
HOPSUM_INLINE void round(const Lane (&in)[25], Lane (&out)[25], uint64_t constant) {
  constexpr int kMainSteps = make_round(Lane::kHasTernaryLogic).size - kParitySteps;
  Lane values[kValues];
  // Compute the input's column parities first, with the steps that the list has at the end of a round.
  HOPSUM_UNROLL
  for (int index = 0; index < 25; ++index) values[kOutputs + index] = in[index];
  run_steps<kMainSteps>(values, constant, std::make_integer_sequence<int, kParitySteps>());
  HOPSUM_UNROLL
  for (int index = 0; index < kCarried; ++index) values[kInputs + index] = values[kOutputs + index];
  run_steps<0>(values, constant, std::make_integer_sequence<int, kMainSteps>());
  HOPSUM_UNROLL
  for (int index = 0; index < 25; ++index) out[index] = values[kOutputs + index];
}

// Runs the last `rounds` rounds. The number must be even.
template <class Lane>
HOPSUM_INLINE void permute(Lane (&state)[25], int rounds) {
#ifdef __CUDA_ARCH__
  constexpr RoundConstants kConstants = round_constants();
#pragma unroll
#else
  static constexpr RoundConstants kConstants = round_constants();
#endif
  for (int index = kMaxRounds - rounds; index < kMaxRounds; index += 2) {
    Lane between[25];
    round(state, between, kConstants.of[index]);
    round(between, state, kConstants.of[index + 1]);
  }
}

}  // namespace hopsum::keccak
