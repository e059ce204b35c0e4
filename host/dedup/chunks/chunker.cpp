#include "dedup/chunks/chunker.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/kernel.h"
#include "dedup/chunks/gear_sieve.h"

namespace hopsum::dedup {
namespace {

// A byte's value is made from one for each of its halves, since two tables of 16 fit in vector registers.
struct GearTable {
  std::array<uint32_t, 32> nibbles;
  std::array<uint32_t, 256> bytes;
};

const GearTable& gear_table() {
  static const GearTable gear = [] {
    GearTable table;
    Hasher hasher;
    hasher.finish_with(bytes_of("hopsum gear table 1"));
    hasher.squeeze({reinterpret_cast<uint8_t*>(table.nibbles.data()), sizeof table.nibbles});
    for (size_t byte = 0; byte < 256; ++byte)
      table.bytes[byte] = table.nibbles[byte % 16] ^ table.nibbles[16 + byte / 16];
    return table;
  }();
  return gear;
}

// Each way of searching covers the windows whose last bytes run from `next`, and returns how far it got.
class Search {
 public:
  Search(ByteView data, uint64_t offset, uint32_t loose_limit, uint32_t strict_limit,
         std::vector<Chunker::Boundary>& found)
      : data_(data.data()), offset_(offset), loose_limit_(loose_limit), strict_limit_(strict_limit), found_(found) {}

  const uint8_t* plainly(const uint8_t* next, const uint8_t* end) const {
    for (uint32_t hash = warm_up(next); next < end; ++next) {
      hash = 2 * hash + gear_.bytes[*next];
      if (hash < loose_limit_) [[unlikely]]
        note(next, hash);
    }
    return next;
  }

  // One hash waits on itself, so several run side by side, each over its own stretch of a block.
  const uint8_t* interleaved(const uint8_t* next, const uint8_t* end) const {
    constexpr size_t kStreams = 4, kStretch = 8192 + 64, kUnroll = 4;
    const uint32_t *gear = gear_.bytes.data(), limit = loose_limit_;
    for (; end - next >= ptrdiff_t{kStreams * kStretch}; next += kStreams * kStretch) {
      uint32_t hashes[kStreams];
#pragma GCC unroll 4
      for (size_t stream = 0; stream < kStreams; ++stream) hashes[stream] = warm_up(next + stream * kStretch);
      for (const uint8_t* at = next; at < next + kStretch; at += kUnroll) {
#pragma GCC unroll 16
        for (size_t step = 0; step < kUnroll * kStreams; ++step) {
          const uint8_t* byte = at + step / kStreams + step % kStreams * kStretch;
          uint32_t& hash = hashes[step % kStreams];
          hash = 2 * hash + gear[*byte];
          if (hash < limit) [[unlikely]]
            note(byte, hash);
        }
      }
    }
    return next;
  }

#ifdef __x86_64__
  // Needs a whole window before `next`.
  const uint8_t* sieved(const uint8_t* next, const uint8_t* end) const {
    constexpr size_t kWarmUpBlocks = Chunker::kWindow / kSieveBlockSize, kMinBlocks = 4, kMaxBlocks = 127;
    for (size_t blocks = 0;
         (blocks = std::min((end - next) / (kSieveStreams * kSieveBlockSize), kMaxBlocks)) >= kMinBlocks;
         next += kSieveStreams * blocks * kSieveBlockSize) {
      const uint8_t* starts[kSieveStreams];
      for (size_t stream = 0; stream < kSieveStreams; ++stream)
        starts[stream] = next + stream * blocks * kSieveBlockSize - Chunker::kWindow;
      uint16_t hits[kWarmUpBlocks + kMaxBlocks];
      sieve_avx512(gear_.nibbles.data(), starts, kWarmUpBlocks + blocks, loose_limit_, hits);
      for (size_t block = kWarmUpBlocks; block < kWarmUpBlocks + blocks; ++block) {
        for (unsigned streams = hits[block]; streams != 0; streams &= streams - 1) {
          const uint8_t* first = starts[std::countr_zero(streams)] + block * kSieveBlockSize;
          plainly(first, first + kSieveBlockSize);
        }
      }
    }
    return next;
  }
#endif

 private:
  uint32_t warm_up(const uint8_t* last) const {
    uint32_t hash = 0;
    for (const uint8_t* byte = last - (Chunker::kWindow - 1); byte < last; ++byte) hash = 2 * hash + gear_.bytes[*byte];
    return hash;
  }

  [[gnu::noinline, gnu::cold]] void note(const uint8_t* last, uint32_t hash) const {
    found_.push_back({offset_ + (last - data_) + 1, hash < strict_limit_});
  }

  const GearTable& gear_ = gear_table();
  const uint8_t* data_;
  uint64_t offset_;
  uint32_t loose_limit_, strict_limit_;
  std::vector<Chunker::Boundary>& found_;
};

}  // namespace

Chunker::Chunker(size_t average, const CpuKernel& kernel)
    : average_(average), has_sieve_(kernel.name == std::string_view("avx512")) {
  if (!std::has_single_bit(average) || average < 256 || average > size_t{4} << 20) {
    throw Error(ErrorKind::kInvalidArgument, "the average chunk size is a power of two from 256 bytes to 4 MiB");
  }
  // Normalization level 2: a quarter as likely as the average at first, and four times as likely later.
  loose_limit_ = uint32_t{1} << (34 - std::countr_zero(average));
  strict_limit_ = loose_limit_ / 16;
}

void Chunker::find_boundaries(ByteView data, uint64_t offset, std::vector<Boundary>& found) const {
  if (data.size() < kWindow) return;
  const size_t first = found.size();
  const Search search(data, offset, loose_limit_, strict_limit_, found);
  const uint8_t *next = search.plainly(&data[kWindow - 1], data.data() + kWindow), *end = data.data() + data.size();
#ifdef __x86_64__
  if (has_sieve_) next = search.sieved(next, end);
#endif
  search.plainly(search.interleaved(next, end), end);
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
