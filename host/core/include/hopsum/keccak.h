#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace hopsum {

// Lane (x, y) of FIPS 202 is element x + 5y.
using KeccakState = std::array<uint64_t, 25>;

// Keccak-p[1600, rounds]: the last `rounds` rounds of Keccak-f[1600]. Throws unless `rounds` is 1 to 24.
void keccak_p(KeccakState& state, int rounds);

// The same for each of `states`, several at a time on SIMD lanes.
void keccak_p(std::span<KeccakState> states, int rounds);

}  // namespace hopsum
