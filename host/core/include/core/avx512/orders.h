// The order of the round's steps on AVX-512, as indices into keccak::make_round. scripts/order_round.py writes them.
//
// Any order that respects the steps' dependencies gives the same result. These were the fastest found on Zen 4.
#pragma once

#include <span>

namespace hopsum::avx512 {

inline constexpr int kOrderForEight[] = {4,  0,  5,  13, 42, 1,  6,  8,  61, 62, 7,  25, 72, 63, 2,  70, 3,  31, 9,
                                         57, 64, 11, 12, 10, 59, 17, 18, 44, 32, 33, 76, 77, 74, 75, 55, 78, 79, 73,
                                         48, 56, 29, 30, 68, 15, 16, 46, 47, 14, 82, 58, 40, 71, 19, 23, 81, 20, 26,
                                         60, 27, 34, 83, 21, 41, 28, 39, 22, 69, 35, 66, 45, 80, 49, 67, 65, 24, 84,
                                         52, 43, 37, 38, 89, 53, 54, 93, 94, 50, 36, 51, 87, 88, 85, 86, 90, 91, 92};

inline constexpr int kOrderForOne[] = {2,  0,  1,  3,  8,  9,  78, 4,  5,  79, 70, 11, 6,  7,  59, 76, 40, 77, 29,
                                       30, 15, 17, 31, 18, 32, 12, 71, 74, 72, 75, 27, 28, 10, 61, 62, 16, 25, 13,
                                       14, 33, 20, 34, 26, 19, 46, 48, 49, 73, 60, 21, 63, 64, 44, 55, 22, 41, 37,
                                       23, 39, 56, 57, 58, 38, 47, 35, 84, 36, 80, 81, 42, 43, 54, 45, 50, 51, 69,
                                       68, 52, 67, 65, 24, 83, 53, 66, 89, 91, 93, 82, 92, 85, 86, 87, 90, 94, 88};

constexpr std::span<const int> order_for(int states) {
  return states == 1 ? std::span<const int>(kOrderForOne) : kOrderForEight;
}

}  // namespace hopsum::avx512
