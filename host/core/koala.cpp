#include <algorithm>
#include <cstring>

#include "core/koala_round.h"
#include "core/koala_state.h"
#include "core/wipe.h"

namespace hopsum::koala {
namespace {

State to_state(const Words& words) {
  State state;
  std::memcpy(state.data(), words.data(), state.size());
  return state;
}

// Bit i of the result is bit i + kBy, modulo 257.
template <int kBy>
Words rotate(const Words& in) {
  const uint64_t wrapped = in[4] | (in[0] << 1);
  Words out;
  for (int word = 0; word < 3; ++word) out[word] = (in[word] >> kBy) | (in[word + 1] << (64 - kBy));
  out[3] = (in[3] >> kBy) | (wrapped << (64 - kBy));
  out[4] = (wrapped >> kBy) & 1;
  return out;
}

Words run_round(const Words& in, int round) {
  Words a{};
#pragma GCC unroll 257
  for (int bit = 0; bit < kBits; ++bit) {
    const int source = bit * kPiStep % kBits;
    a[bit / 64] |= ((in[source / 64] >> (source % 64)) & 1) << (bit % 64);
  }
  const Words a3 = rotate<3>(a), a10 = rotate<10>(a);
  for (int word = 0; word < 5; ++word) a[word] ^= a3[word] ^ a10[word];
  a[0] ^= (kRoundConstants >> round) & 1;
  const Words next = rotate<1>(a), after = rotate<2>(a);
  for (int word = 0; word < 5; ++word) a[word] ^= ~next[word] & after[word];
  return a;
}

Words run_rounds(Words state, int rounds) {
  for (int round = 0; round < rounds; ++round) state = run_round(state, round);
  return state;
}

uint64_t even_bits(uint64_t word) {
  word &= 0x5555555555555555;
  word = (word | word >> 1) & 0x3333333333333333;
  word = (word | word >> 2) & 0x0F0F0F0F0F0F0F0F;
  word = (word | word >> 4) & 0x00FF00FF00FF00FF;
  word = (word | word >> 8) & 0x0000FFFF0000FFFF;
  return (word | word >> 16) & 0xFFFFFFFF;
}

}  // namespace

Words to_words(const State& state) {
  if (state.back() > 1) refuse("a Koala state has 257 bits, so its last byte is 0 or 1");
  Words words{};
  std::memcpy(words.data(), state.data(), state.size());
  return words;
}

Words feed_forward(const Words& state) {
  Words out = run_rounds(state, kRounds);
  for (int word = 0; word < 5; ++word) out[word] ^= state[word];
  return out;
}

Words absorb_block(Words state, uint64_t block, bool last) {
  // Each pair of bits sets one bit in one of four 32-bit groups. The even bit is the high one.
  const uint64_t high = even_bits(block), low = even_bits(block >> 1);
  state[0] ^= (~high & ~low & 0xFFFFFFFF) | ((~high & low) << 32);
  state[1] ^= (high & ~low) | ((high & low) << 32);
  state[4] ^= last ? 1 : 0;
  return feed_forward(state);
}

State permute(const State& state, int rounds) {
  if (rounds < 1 || rounds > kRounds) refuse("Koala-P has 1 to 8 rounds");
  return to_state(run_rounds(to_words(state), rounds));
}

State initial_string(ByteView key) {
  if (key.size() != kKeySize) refuse("a Koala key is exactly 32 bytes, not " + std::to_string(key.size()));
  State state{};
  std::ranges::copy(key, state.begin());
  return state;
}

State initial_string(ByteView key, ByteView identifier) {
  if (key.size() < 16 || key.size() > 30) refuse("with an identifier, a Koala key is 16 to 30 bytes");
  const size_t size = key.size() + identifier.size();
  if (size > 32 || (size == 32 && identifier.back() > 1))
    refuse("a Koala key and its identifier take at most 249 bits");
  State state{};
  std::ranges::copy(identifier, std::ranges::copy(key, state.begin()).out);
  const size_t field_bits = 249 - 8 * key.size();
  state[31] |= field_bits << 1;
  state[32] = field_bits >> 7;
  return state;
}

State prf(const State& initial, std::span<const uint64_t> blocks) {
  if (blocks.empty()) refuse("Koala needs at least one block");
  Words state = feed_forward(to_words(initial));
  for (const uint64_t block : blocks.first(blocks.size() - 1)) state = absorb_block(state, block, false);
  const State result = to_state(absorb_block(state, blocks.back(), true));
  wipe(state.data(), sizeof state);
  return result;
}

Prf::Prf(const State& initial) : state_(feed_forward(to_words(initial))) { wipe_stack(); }

Prf::~Prf() { wipe(state_.data(), sizeof state_); }

void Prf::absorb(ByteView data) {
  for (const uint8_t byte : data) {
    block_ |= uint64_t{byte} << (8 * block_size_);
    // The padding always follows, so a full block is never the last.
    if (++block_size_ == 8) {
      state_ = absorb_block(state_, block_, false);
      block_ = block_size_ = 0;
    }
  }
}

std::array<uint8_t, kTagSize> Prf::tag() const {
  const Words result = absorb_block(state_, block_ | (uint64_t{1} << (8 * block_size_)), true);
  std::array<uint8_t, kTagSize> tag;
  std::memcpy(tag.data(), result.data(), tag.size());
  return tag;
}

}  // namespace hopsum::koala
