// SHA-256 on x86's SHA instructions. Each waits for the one before it, which leaves room for a second message's.
#include <immintrin.h>

#include "checksums/checksums.h"
#include "checksums/constants.h"

namespace hopsum::checksums {
namespace {

alignas(16) constexpr std::array<uint32_t, 64> kStepConstants = [] {
  std::array<uint32_t, 64> constants{};
  for (size_t step = 0; step < constants.size(); ++step) constants[step] = kCubeRoots[step] >> 32;
  return constants;
}();

// The instructions keep the state's words a to h in these two orders, from the lowest.
constexpr size_t kOrder[2][4] = {{5, 4, 1, 0}, {7, 6, 3, 2}};

template <size_t kLanes>
void compress_sha256(void* states, const uint8_t* const* inputs, size_t blocks) {
  uint32_t words[8][kLanes];
  __builtin_memcpy(words, states, sizeof words);
  __v4su state[kLanes][2];
  for (size_t index = 0; index < 8 * kLanes; ++index)
    state[index / 8][index / 4 % 2][index % 4] = words[kOrder[index / 4 % 2][index % 4]][index / 8];

  const __m128i big_endian = _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203);
  for (size_t offset = 0; offset < 64 * blocks; offset += 64) {
    __m128i abef[kLanes], cdgh[kLanes], block[kLanes][4];
#pragma GCC unroll 2
    for (size_t lane = 0; lane < kLanes; ++lane)
      abef[lane] = __m128i(state[lane][0]), cdgh[lane] = __m128i(state[lane][1]);
#pragma GCC unroll 16
    for (size_t quad = 0; quad < 16; ++quad) {
#pragma GCC unroll 2
      for (size_t lane = 0; lane < kLanes; ++lane) {
        __m128i& four = block[lane][quad % 4];
        if (quad < 4) {
          four = _mm_shuffle_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(inputs[lane] + offset) + quad),
                                  big_endian);
        } else {
          const __m128i last = block[lane][(quad + 3) % 4],
                        seventh_last = _mm_alignr_epi8(last, block[lane][(quad + 2) % 4], 4);
          four = _mm_sha256msg2_epu32(
              _mm_add_epi32(_mm_sha256msg1_epu32(four, block[lane][(quad + 1) % 4]), seventh_last), last);
        }
        const __m128i sums =
            _mm_add_epi32(four, _mm_load_si128(reinterpret_cast<const __m128i*>(&kStepConstants) + quad));
        cdgh[lane] = _mm_sha256rnds2_epu32(cdgh[lane], abef[lane], sums);
        abef[lane] = _mm_sha256rnds2_epu32(abef[lane], cdgh[lane], _mm_shuffle_epi32(sums, 0x0E));
      }
    }
#pragma GCC unroll 2
    for (size_t lane = 0; lane < kLanes; ++lane)
      state[lane][0] += __v4su(abef[lane]), state[lane][1] += __v4su(cdgh[lane]);
  }

  for (size_t index = 0; index < 8 * kLanes; ++index)
    words[kOrder[index / 4 % 2][index % 4]][index / 8] = state[index / 8][index / 4 % 2][index % 4];
  __builtin_memcpy(states, words, sizeof words);
}

}  // namespace

constinit const Compressor kSha256OfOne{1, compress_sha256<1>}, kSha256OfTwo{2, compress_sha256<2>};

}  // namespace hopsum::checksums
