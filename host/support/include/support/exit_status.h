#pragma once

namespace hopsum {

inline constexpr int kExitFailure = 1;  // or a mismatch
inline constexpr int kExitUsage = 2;

}  // namespace hopsum
