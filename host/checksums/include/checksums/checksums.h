// MD5, SHA-1, SHA-256 and SHA-512. One message cannot be split, but many can each take a SIMD lane.
#pragma once

#include <array>

#include "checksums/lane_runs.h"

namespace hopsum::checksums {

enum Function { kMd5, kSha1, kSha256, kSha512, kFunctionCount };

inline constexpr size_t kMaxStateSize = 64, kMaxBlockSize = 128;

// Compresses `blocks` blocks of each of `lanes` inputs. Word w of state s is states[w * lanes + s].
struct Compressor {
  size_t lanes = 0;
  void (*run)(void* states, const uint8_t* const* inputs, size_t blocks) = nullptr;
};

// The code compiled for one instruction set.
struct Code {
  std::array<Compressor, kFunctionCount> of;

  // With fewer messages than this, it is faster to take them in turn. The second is for a processor that has SHA
  // instructions.
  std::array<size_t, kFunctionCount> fewest, fewest_beside_sha;
};

extern const Code kScalar, kNeon, kAvx2, kAvx512;

// SHA-256 of one message, and of two interleaved, on x86's SHA instructions.
extern const Compressor kSha256OfOne, kSha256OfTwo;

// How many messages keep one core's lanes full.
size_t lanes_of(const Code& code, Function function);

void start(Function function, void* state);

// Uses up each run, on the code's lanes while enough are left. Unless the code is kScalar, the rest then go to the SHA
// instructions or to OpenSSL.
void compress(const Code& code, Function function, std::span<LaneRun> runs);

// Writes the last one or two blocks of a message of `size` bytes, from its bytes after the last whole block.
using LastBlocks = std::array<uint8_t, 2 * kMaxBlockSize>;
std::span<const uint8_t> pad(Function function, const uint8_t* rest, uint64_t size, LastBlocks& room);

// The digest, from the state after those. The two may be the same memory.
void write_digest(Function function, const void* state, uint8_t* digest);

}  // namespace hopsum::checksums
