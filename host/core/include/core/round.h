// The Keccak-p[1600] round, written once for the scalar, SIMD and CUDA code.
//
// A lane type holds one 64-bit lane of each of `kWidth` states, and provides:
//   a ^ b, xor3(a, b, c), chi(a, b, c), a.rotl<N>(), Lane::broadcast(word), and kHasTernaryLogic.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define HOPSUM_INLINE __host__ __device__ __forceinline__
#else
#define HOPSUM_INLINE [[gnu::always_inline]] inline
#endif

#ifdef __CUDA_ARCH__
#define HOPSUM_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define HOPSUM_UNROLL
#else
#define HOPSUM_UNROLL _Pragma("GCC unroll 25")
#endif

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

// FIPS 202, algorithm 2.
HOPSUM_INLINE constexpr int rho_offset(int lane_x, int lane_y) {
  for (int t = 0, x = 1, y = 0; t < 24; ++t) {
    if (x == lane_x && y == lane_y) return (t + 1) * (t + 2) / 2 % 64;
    const int next_y = (2 * x + 3 * y) % 5;
    x = y;
    y = next_y;
  }
  return 0;
}

// The lane that theta, rho and pi bring to (X, Y).
template <int X, int Y, class Lane>
HOPSUM_INLINE Lane arriving_lane(const Lane (&in)[25], const Lane (&parity)[5], const Lane (&theta)[5]) {
  constexpr int kFrom = (X + 3 * Y) % 5;
  constexpr int kOffset = rho_offset(kFrom, X);
  const Lane lane = Lane::kHasTernaryLogic ? xor3(in[kFrom + 5 * X], parity[(kFrom + 4) % 5], theta[kFrom])
                                           : in[kFrom + 5 * X] ^ theta[kFrom];
  if constexpr (kOffset == 0) {
    return lane;
  } else {
    return lane.template rotl<kOffset>();
  }
}

template <int Y, class Lane>
HOPSUM_INLINE void finish_row(const Lane (&in)[25], Lane (&out)[25], const Lane (&parity)[5], const Lane (&theta)[5]) {
  const Lane row[5] = {arriving_lane<0, Y>(in, parity, theta), arriving_lane<1, Y>(in, parity, theta),
                       arriving_lane<2, Y>(in, parity, theta), arriving_lane<3, Y>(in, parity, theta),
                       arriving_lane<4, Y>(in, parity, theta)};
  HOPSUM_UNROLL
  for (int x = 0; x < 5; ++x) out[x + 5 * Y] = chi(row[x], row[(x + 1) % 5], row[(x + 2) % 5]);
}

// Going row by row between two arrays keeps few values live, which matters with sixteen registers.
template <class Lane>
HOPSUM_INLINE void round(const Lane (&in)[25], Lane (&out)[25], uint64_t constant) {
  Lane parity[5];
  HOPSUM_UNROLL
  for (int x = 0; x < 5; ++x) parity[x] = xor3(xor3(in[x], in[x + 5], in[x + 10]), in[x + 15], in[x + 20]);

  // With three-input logic the left column's parity goes in for free, lane by lane.
  Lane theta[5];
  HOPSUM_UNROLL
  for (int x = 0; x < 5; ++x) {
    theta[x] = parity[(x + 1) % 5].template rotl<1>();
    if constexpr (!Lane::kHasTernaryLogic) theta[x] = theta[x] ^ parity[(x + 4) % 5];
  }

  finish_row<0>(in, out, parity, theta);
  out[0] = out[0] ^ Lane::broadcast(constant);
  finish_row<1>(in, out, parity, theta);
  finish_row<2>(in, out, parity, theta);
  finish_row<3>(in, out, parity, theta);
  finish_row<4>(in, out, parity, theta);
}

// The last `rounds` rounds, for an even number.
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
