#pragma once

#include "core/round.h"

namespace hopsum::koala {

inline constexpr int kBits = 257;
inline constexpr int kRounds = 8;
inline constexpr int kPiStep = 121;

// Bit j is round j's constant, as in the authors' code and vectors. A literal reading of their paper gives 0x9B.
inline constexpr unsigned kRoundConstants = 0xCD;

struct PiTable {
  uint16_t source[kBits + 12];  // runs on past the end, so that theta and chi need no modulus
};

constexpr PiTable pi_table() {
  PiTable table{};
  for (int bit = 0; bit < kBits + 12; ++bit) table.source[bit] = bit * kPiStep % kBits;
  return table;
}

// In bit-sliced form, pi only changes which word is read, so it costs no instructions.
template <class Lane>
HOPSUM_INLINE void sliced_round(const Lane (&in)[kBits], Lane (&out)[kBits], int round) {
  static constexpr PiTable kPi = pi_table();
  const auto theta = [&in](int bit) {
    return xor3(in[kPi.source[bit]], in[kPi.source[bit + 3]], in[kPi.source[bit + 10]]);
  };
  const Lane first = theta(0) ^ Lane::broadcast(uint64_t{0} - ((kRoundConstants >> round) & 1));
  const Lane second = theta(1);
  Lane here = first, next = second;
  for (int bit = 0; bit < kBits - 2; ++bit) {
    const Lane after = theta(bit + 2);
    out[bit] = chi(here, next, after);
    here = next;
    next = after;
  }
  out[kBits - 2] = chi(here, next, first);
  out[kBits - 1] = chi(next, first, second);
}

// x becomes x ^ P(x).
template <class Lane>
void feed_forward_sliced(uint64_t* states) {
  Lane state[kBits], between[kBits];
  for (int bit = 0; bit < kBits; ++bit) state[bit] = Lane::load(states + bit * Lane::kWidth);
  for (int round = 0; round < kRounds; round += 2) {
    sliced_round(state, between, round);
    sliced_round(between, state, round + 1);
  }
  for (int bit = 0; bit < kBits; ++bit) {
    (state[bit] ^ Lane::load(states + bit * Lane::kWidth)).store(states + bit * Lane::kWidth);
  }
}

}  // namespace hopsum::koala
