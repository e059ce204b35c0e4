// The strings that RFC 9861 wraps around a message.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "hopsum/algorithm.h"
#include "hopsum/error.h"

namespace hopsum {

// Follows the first chunk in the final node.
inline constexpr std::array<uint8_t, 8> kHopMarker{0x03};

// A few bytes, with no allocation.
class ShortString {
 public:
  void push_back(uint8_t byte) { bytes_[size_++] = byte; }
  ByteView view() const { return {bytes_.data(), size_}; }

 private:
  std::array<uint8_t, 11> bytes_{};
  size_t size_ = 0;
};

inline ShortString length_encode(uint64_t value) {
  ShortString encoded;
  const int count = (std::bit_width(value) + 7) / 8;
  for (int index = count - 1; index >= 0; --index) encoded.push_back(value >> (8 * index));
  encoded.push_back(count);
  return encoded;
}

// Follows the chaining values in the final node.
inline ShortString final_node_trailer(uint64_t leaves) {
  ShortString trailer = length_encode(leaves);
  trailer.push_back(0xFF);
  trailer.push_back(0xFF);
  return trailer;
}

// Follows the message.
inline Bytes encode_suffix(ByteView customization) {
  const ShortString length = length_encode(customization.size());
  Bytes suffix(customization.size() + length.view().size());
  std::ranges::copy(length.view(), std::ranges::copy(customization, suffix.begin()).out);
  return suffix;
}

// The part of one chunk that is in `head`, and the part that is in `tail`, of the input head || tail.
struct ChunkPieces {
  size_t head_offset, head_size, tail_offset, tail_size;
};

inline ChunkPieces locate_chunk(size_t head_size, size_t tail_size, size_t offset) {
  const size_t head_offset = std::min(offset, head_size);
  const size_t from_head = std::min(kChunkSize, head_size - head_offset);
  const size_t tail_offset = offset - head_offset;
  return {head_offset, from_head, tail_offset, std::min(kChunkSize - from_head, tail_size - tail_offset)};
}

// Throws unless `algorithm` is a Keccak function that takes this customization and domain byte.
void check_ending(const Algorithm& algorithm, ByteView customization, std::optional<uint8_t> domain);

}  // namespace hopsum
