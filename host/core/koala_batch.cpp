// Koala on hundreds of states at once: bit i of every state shares one SIMD word.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/kernel.h"
#include "core/koala_round.h"
#include "core/koala_state.h"
#include "core/wipe.h"

namespace hopsum::koala {
namespace {

using BitMatrix = std::array<uint64_t, 64>;

void transpose(BitMatrix& rows) {
  uint64_t mask = 0xFFFFFFFF;
#pragma GCC unroll 6
  for (int span = 32; span > 0; span /= 2, mask ^= mask << span) {
    for (int base = 0; base < 64; base += 2 * span) {
      for (int row = base; row < base + span; ++row) {
        const uint64_t swapped = ((rows[row] >> span) ^ rows[row + span]) & mask;
        rows[row] ^= swapped << span;
        rows[row + span] ^= swapped;
      }
    }
  }
}

class SlicedStates {
 public:
  explicit SlicedStates(const CpuKernel& kernel) : code_(kernel.koala), bits_(kBits * code_.words) {}
  SlicedStates(const SlicedStates&) = delete;
  SlicedStates& operator=(const SlicedStates&) = delete;
  ~SlicedStates() {
    wipe(bits_.data(), 8 * bits_.size());
    wipe_stack();
  }

  size_t capacity() const { return 64 * code_.words; }

  void start(const Words& state, size_t count) {
    count_ = count;
    for (int bit = 0; bit < kBits; ++bit)
      std::fill_n(&at(bit, 0), code_.words, 0 - ((state[bit / 64] >> (bit % 64)) & 1));
  }

  // `block_of(index)` is the next block of that state.
  void absorb(auto block_of, bool last) {
    for (size_t word = 0; 64 * word < count_; ++word) {
      BitMatrix blocks{};
      for (size_t row = 0; row < rows_in(word); ++row) blocks[row] = block_of(64 * word + row);
      transpose(blocks);
      for (int pair = 0; pair < 32; ++pair) {
        const uint64_t high = blocks[2 * pair], low = blocks[2 * pair + 1];
        at(pair, word) ^= ~high & ~low;
        at(32 + pair, word) ^= ~high & low;
        at(64 + pair, word) ^= high & ~low;
        at(96 + pair, word) ^= high & low;
      }
      if (last) at(256, word) = ~at(256, word);
    }
    code_.feed_forward(bits_.data());
  }

  // `output_of(index)` is where that state's first 32 bytes go.
  void extract(auto output_of) {
    for (size_t word = 0; 64 * word < count_; ++word) {
      for (int quarter = 0; quarter < 4; ++quarter) {
        BitMatrix rows;
        for (int bit = 0; bit < 64; ++bit) rows[bit] = at(64 * quarter + bit, word);
        transpose(rows);
        for (size_t row = 0; row < rows_in(word); ++row)
          std::memcpy(output_of(64 * word + row) + 8 * quarter, &rows[row], 8);
      }
    }
  }

 private:
  uint64_t& at(int bit, size_t word) { return bits_[bit * code_.words + word]; }
  size_t rows_in(size_t word) const { return std::min<size_t>(64, count_ - 64 * word); }

  KoalaFunctions code_;
  std::vector<uint64_t> bits_;
  size_t count_ = 0;
};

uint64_t padded_block(ByteView input, size_t index) {
  const ByteView rest = input.subspan(8 * index);
  uint64_t block = 0;
  if (rest.size() >= 8) {
    std::memcpy(&block, rest.data(), 8);
    return block;
  }
  std::ranges::copy(rest, reinterpret_cast<uint8_t*>(&block));
  return block | (uint64_t{1} << (8 * rest.size()));
}

}  // namespace

Bytes tag_batch(const State& initial, std::span<const ByteView> inputs, const CpuKernel& kernel) {
  // Inputs with the same number of blocks run together.
  const auto block_count = [&](size_t index) { return inputs[index].size() / 8 + 1; };
  std::vector<size_t> order(inputs.size());
  std::iota(order.begin(), order.end(), 0);
  if (!std::ranges::is_sorted(order, {}, block_count)) std::ranges::sort(order, {}, block_count);

  Bytes tags(inputs.size() * kTagSize);
  SlicedStates states(kernel);
  Words keyed = feed_forward(to_words(initial));
  for (std::span<const size_t> rest = order; !rest.empty();) {
    const size_t blocks = block_count(rest[0]);
    const auto candidates = rest.first(std::min(rest.size(), states.capacity()));
    const size_t count = std::ranges::upper_bound(candidates, blocks, {}, block_count) - candidates.begin();
    states.start(keyed, count);
    for (size_t block = 0; block < blocks; ++block) {
      states.absorb([&](size_t index) { return padded_block(inputs[rest[index]], block); }, block + 1 == blocks);
    }
    states.extract([&](size_t index) { return &tags[rest[index] * kTagSize]; });
    rest = rest.subspan(count);
  }
  wipe(keyed.data(), sizeof keyed);
  return tags;
}

void keystream(const State& initial, std::span<const uint64_t> nonce, MutableBytes output, uint64_t first_block) {
  if (!output.empty() && (output.size() - 1) / kTagSize > ~first_block) {
    throw Error(ErrorKind::kLimit, "a Koala keystream ends after 2^64 blocks");
  }
  SlicedStates states(best_cpu_kernel());
  Words keyed = feed_forward(to_words(initial));
  for (const uint64_t block : nonce) keyed = absorb_block(keyed, block, false);
  while (output.size() >= kTagSize) {
    const size_t count = std::min(states.capacity(), output.size() / kTagSize);
    states.start(keyed, count);
    states.absorb([&](size_t index) { return first_block + index; }, true);
    states.extract([&](size_t index) { return &output[index * kTagSize]; });
    output = output.subspan(count * kTagSize);
    first_block += count;
  }
  if (!output.empty()) {
    keyed = absorb_block(keyed, first_block, true);
    std::memcpy(output.data(), keyed.data(), output.size());
  }
  wipe(keyed.data(), sizeof keyed);
}

}  // namespace hopsum::koala
