#include "checksums/checksums.h"

#include "checksums/constants.h"
#include "checksums/openssl.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace hopsum::checksums {
namespace {

struct Shape {
  size_t word_size, state_words;

  size_t state_size() const { return word_size * state_words; }
  size_t block_size() const { return 16 * word_size; }
};

constexpr Shape kShapes[kFunctionCount] = {{4, 4}, {4, 5}, {4, 8}, {8, 8}};

bool has_sha_instructions() {
#ifdef __x86_64__
  static const bool kHasThem = [] {
    unsigned features = 0, other = 0;
    return __get_cpuid_count(7, 0, &other, &features, &other, &other) != 0 && (features & bit_SHA) != 0;
  }();
  return kHasThem;
#elif defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_SHA2) != 0;
#else
  return false;
#endif
}

size_t fewest_for(const Code& code, Function function) {
  return (has_sha_instructions() ? code.fewest_beside_sha : code.fewest)[function];
}

void run_on(const Compressor& compressor, size_t fewest, Function function, std::span<LaneRun> runs) {
  const Shape& shape = kShapes[function];
  const LaneShape lanes{compressor.lanes, shape.state_words, shape.block_size(), fewest};
  shape.word_size == 4 ? run_in_lanes<uint32_t>(runs, lanes, compressor.run)
                       : run_in_lanes<uint64_t>(runs, lanes, compressor.run);
}

}  // namespace

size_t lanes_of(const Code& code, Function function) {
  const size_t lanes = code.of[function].lanes;
  return fewest_for(code, function) <= lanes ? lanes : 2;
}

void start(Function function, void* state) {
  std::array<uint32_t, 8> upper_halves{};
  std::ranges::transform(kSquareRoots, upper_halves.begin(), [](uint64_t root) { return root >> 32; });
  const std::array<const void*, kFunctionCount> starts{kSha1Start, kSha1Start, upper_halves.data(), kSquareRoots};
  std::memcpy(state, starts[function], kShapes[function].state_size());
}

void compress(const Code& code, Function function, std::span<LaneRun> runs) {
  run_on(code.of[function], fewest_for(code, function), function, runs);
  Compressor alone = kScalar.of[function];
#ifdef __x86_64__
  if (function == kSha256 && has_sha_instructions()) {
    run_on(kSha256OfTwo, 2, function, runs);
    alone = kSha256OfOne;
  }
#endif
  const Shape& shape = kShapes[function];
  for (const LaneRun& run : runs) {
    for (const std::span<const uint8_t> blocks : {run.blocks, run.later_blocks}) {
      const uint8_t* input = blocks.data();
      if (!blocks.empty() &&
          !compress_with_openssl(function, {static_cast<uint8_t*>(run.state), shape.state_size()}, blocks))
        alone.run(run.state, &input, blocks.size() / shape.block_size());
    }
  }
}

std::span<const uint8_t> pad(Function function, const uint8_t* rest, uint64_t size, LastBlocks& room) {
  const size_t block_size = kShapes[function].block_size(), rest_size = size % block_size;
  const size_t end = rest_size + block_size / 8 < block_size ? block_size : 2 * block_size;
  std::fill(std::copy_n(rest, rest_size, room.begin()), room.begin() + end, 0);
  room[rest_size] = 0x80;
  // The size in bits ends the block. Only SHA-512 has room for more than 64 bits of it.
  const uint64_t bits = function == kMd5 ? size << 3 : __builtin_bswap64(size << 3);
  std::memcpy(&room[end - 8], &bits, 8);
  if (function == kSha512) room[end - 9] = size >> 61;
  return {room.data(), end};
}

void write_digest(Function function, const void* state, uint8_t* digest) {
  const Shape& shape = kShapes[function];
  std::memmove(digest, state, shape.state_size());
  for (size_t at = 0; function != kMd5 && at < shape.state_size(); at += shape.word_size)
    std::reverse(digest + at, digest + at + shape.word_size);
}

}  // namespace hopsum::checksums
