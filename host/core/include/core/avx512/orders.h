// The order of the round's steps on AVX-512, as indices into keccak::make_round. scripts/order_round.py writes them.
//
// Any order that respects the steps' dependencies gives the same result. These were the fastest found on Zen 4.
#pragma once

#include <span>

namespace hopsum::avx512 {

inline constexpr int kOrderForEight[] = {3,  10, 67, 39, 58, 2,  28, 20, 1,  54, 4,  73, 22, 69, 56, 65, 70, 37,
                                         8,  26, 27, 0,  24, 41, 42, 40, 71, 25, 12, 72, 9,  6,  11, 13, 23, 35,
                                         59, 5,  17, 52, 43, 29, 21, 34, 74, 55, 53, 32, 50, 7,  31, 18, 30, 15,
                                         68, 66, 16, 78, 76, 33, 51, 75, 79, 14, 36, 38, 44, 47, 64, 57, 62, 77,
                                         49, 48, 86, 45, 19, 80, 61, 46, 88, 84, 89, 63, 87, 82, 83, 85, 60, 81};

inline constexpr int kOrderForOne[] = {2,  0,  1,  3,  8,  9,  78, 4,  5,  79, 70, 11, 6,  7,  59, 76, 40, 77, 29,
                                       30, 15, 17, 31, 18, 32, 12, 71, 74, 72, 75, 27, 28, 10, 61, 62, 16, 25, 13,
                                       14, 33, 20, 34, 26, 19, 46, 48, 49, 73, 60, 21, 63, 64, 44, 55, 22, 41, 37,
                                       23, 39, 56, 57, 58, 38, 47, 35, 84, 36, 80, 81, 42, 43, 54, 45, 50, 51, 69,
                                       68, 52, 67, 65, 24, 83, 53, 66, 89, 91, 93, 82, 92, 85, 86, 87, 90, 94, 88};

constexpr std::span<const int> order_for(int states) {
  return states == 1 ? std::span<const int>(kOrderForOne) : kOrderForEight;
}

}  // namespace hopsum::avx512
