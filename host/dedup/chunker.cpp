#include "dedup/chunker.h"

#include <algorithm>
#include <array>
#include <bit>

#include "hopsum/hasher.h"

namespace hopsum::dedup {
namespace {

using GearTable = std::array<uint64_t, 256>;

const GearTable& gear_table() {
  static const GearTable table = [] {
    GearTable words;
    Hasher hasher;
    hasher.finish_with(bytes_of("hopsum gear table 1"));
    hasher.squeeze({reinterpret_cast<uint8_t*>(words.data()), sizeof words});
    return words;
  }();
  return table;
}

}  // namespace

Chunker::Chunker(size_t average) : average_(average) {
  if (!std::has_single_bit(average) || average < 256 || average > size_t{4} << 20) {
    throw Error(ErrorKind::kInvalidArgument, "the average chunk size is a power of two from 256 bytes to 4 MiB");
  }
  // Normalization level 2: a quarter as likely as the average at first, and four times as likely later.
  loose_limit_ = uint64_t{1} << (66 - std::countr_zero(average));
  strict_limit_ = loose_limit_ / 16;
}

void Chunker::find_boundaries(ByteView data, uint64_t offset, std::vector<Boundary>& found) const {
  if (data.size() < kWindow) return;
  const uint64_t* gear = gear_table().data();
  const uint64_t limit = loose_limit_;
  const size_t first = found.size();
  const auto note = [&](const uint8_t* last, uint64_t hash) __attribute__((noinline, cold)) {
    found.push_back({offset + (last - data.data()) + 1, hash < strict_limit_});
  };
  const auto warm_up = [&](const uint8_t* last) {
    uint64_t hash = 0;
    for (const uint8_t* byte = last - (kWindow - 1); byte < last; ++byte) hash = 2 * hash + gear[*byte];
    return hash;
  };

  // One hash waits on itself, so several run side by side, each over its own stretch of a block.
  constexpr size_t kStreams = 4, kStretch = 8192 + 64, kUnroll = 4;
  const uint8_t *next = data.data() + kWindow - 1, *end = data.data() + data.size();
  for (; next + kStreams * kStretch <= end; next += kStreams * kStretch) {
    uint64_t hashes[kStreams];
#pragma GCC unroll 4
    for (size_t stream = 0; stream < kStreams; ++stream) hashes[stream] = warm_up(next + stream * kStretch);
    for (const uint8_t* at = next; at < next + kStretch; at += kUnroll) {
#pragma GCC unroll 16
      for (size_t step = 0; step < kUnroll * kStreams; ++step) {
        const uint8_t* byte = at + step / kStreams + step % kStreams * kStretch;
        uint64_t& hash = hashes[step % kStreams];
        hash = 2 * hash + gear[*byte];
        if (hash < limit) [[unlikely]]
          note(byte, hash);
      }
    }
  }
  for (uint64_t hash = warm_up(next); next < end; ++next) {
    hash = 2 * hash + gear[*next];
    if (hash < limit) [[unlikely]]
      note(next, hash);
  }
  std::ranges::sort(found.begin() + first, found.end(), {}, &Boundary::end);
}

uint64_t Chunker::chunk_end(uint64_t start, std::span<const Boundary> boundaries, uint64_t known,
                            bool is_end_of_input) const {
  // Loosening at 13/16 of the average is what makes the mean come out at the average.
  const uint64_t earliest = start + average_ / 4, loose_from = start + average_ / 16 * 13, latest = start + max_size();
  for (auto at = std::ranges::lower_bound(boundaries, earliest, {}, &Boundary::end);
       at != boundaries.end() && at->end < latest; ++at) {
    if (at->is_strict || at->end >= loose_from) return at->end;
  }
  return latest <= known ? latest : is_end_of_input ? known : 0;
}

}  // namespace hopsum::dedup
