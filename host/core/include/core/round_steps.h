// The Keccak-p[1600] round, written once: as a list of steps, each of which is one instruction on a good processor.
#pragma once

#include "core/inline.h"

namespace hopsum::keccak {

enum class Op { kXor, kXor3, kRotate, kChi, kIota };

// Computes the value numbered `to` from up to three other values. Each value is set once in a round.
struct Step {
  Op op;
  int to, a, b = -1, c = -1;
  int bits = 0;  // of a rotation
};

// A round reads the 25 lanes and the parities of their five columns, and makes the same for the next round.
inline constexpr int kParities = 25, kCarried = 30;
inline constexpr int kInputs = 0, kOutputs = kCarried, kTemporaries = 2 * kCarried;  // the first value of each kind
inline constexpr int kMaxSteps = 95, kParitySteps = 10, kValues = kCarried + kMaxSteps;

struct Round {
  Step steps[kMaxSteps];  // the last kParitySteps find the parities of the output lanes
  int size;
};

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

// Theta adds two parities to each lane. `folds_theta` adds both at once, which with three-input logic saves five steps.
// Going row by row keeps few values live, which matters with sixteen registers.
HOPSUM_INLINE constexpr Round make_round(bool folds_theta) {
  constexpr int kNew = -1;
  Round round{};
  int unused = kTemporaries;
  const auto add = [&](Step step) {
    if (step.to == kNew) step.to = unused++;
    round.steps[round.size++] = step;
    return step.to;
  };
  const auto rotate = [&](int value, int bits) {
    return bits == 0 ? value : add({Op::kRotate, kNew, value, -1, -1, bits});
  };
  const auto parity = [](int x) { return kInputs + kParities + x % 5; };

  int theta[5] = {};
  for (int x = 0; x < 5; ++x) {
    theta[x] = rotate(parity(x + 1), 1);
    if (!folds_theta) theta[x] = add({Op::kXor, kNew, theta[x], parity(x + 4)});
  }
  for (int y = 0; y < 5; ++y) {
    int row[5] = {};
    for (int x = 0; x < 5; ++x) {
      const int from_x = (x + 3 * y) % 5, from_y = x;  // pi
      const int lane = kInputs + from_x + 5 * from_y;
      row[x] = rotate(folds_theta ? add({Op::kXor3, kNew, lane, parity(from_x + 4), theta[from_x]})
                                  : add({Op::kXor, kNew, lane, theta[from_x]}),
                      rho_offset(from_x, from_y));
    }
    const int first = add({Op::kChi, y == 0 ? kNew : kOutputs + 5 * y, row[0], row[1], row[2]});
    for (int x = 1; x < 5; ++x) add({Op::kChi, kOutputs + x + 5 * y, row[x], row[(x + 1) % 5], row[(x + 2) % 5]});
    if (y == 0) add({Op::kIota, kOutputs, first});
  }
  for (int x = 0; x < 5; ++x) {
    const int top = kOutputs + x;
    add({Op::kXor3, top + kParities, add({Op::kXor3, kNew, top, top + 5, top + 10}), top + 15, top + 20});
  }
  return round;
}

}  // namespace hopsum::keccak
