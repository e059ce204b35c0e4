#include "engine/cpu_slice.h"

#include <algorithm>
#include <utility>

#include "core/batch_plan.h"
#include "core/sponges.h"
#include "input/buffer.h"

namespace hopsum {
namespace {

// Leaves are read and hashed in steps that fit in a core's cache. This number is a multiple of every kernel's lanes.
constexpr size_t kLeavesPerStep = 40;

// Returns a view of each item in `range`. An item that is in one piece of memory is not copied. The others are read
// into this thread's buffer, and stay valid until the next call.
std::vector<ByteView> locate_items(const Range& range, std::span<const uint32_t> lengths) {
  thread_local Buffer scratch;
  // If the range does not end in memory, as a file does not, all of it is read at once.
  if (range.size == 0 || range.piece_at(range.size - 1).empty()) return unpack(scratch.view_of(range).data(), lengths);

  if (scratch.size() < range.size && range.memory().data == nullptr) scratch = Buffer(range.size);
  std::vector<ByteView> items;
  items.reserve(lengths.size());
  uint8_t* spare = scratch.data();
  ByteView piece;
  for (uint64_t offset = 0; const uint32_t length : lengths) {
    if (piece.empty()) piece = range.piece_at(offset);
    if (length <= piece.size()) {
      items.push_back(piece.first(length));
      piece = piece.subspan(length);
    } else {
      range.source->read(range.offset + offset, {spare, length});
      items.emplace_back(std::exchange(spare, spare + length), length);
      piece = {};
    }
    offset += length;
  }
  return items;
}

}  // namespace

SliceResult hash_on_cpu(const CpuKernel& kernel, const Slice& slice) {
  try {
    SliceResult result{Bytes(slice.item_count() * slice.item_output_size()), {{"cpu", slice.input.size}}};
    uint8_t* output = result.output.data();
    if (!slice.is_leaves()) {
      hash_batch_on(kernel, *slice.parameters, locate_items(slice.input, slice.lengths), output);
      return result;
    }
    std::array<uint32_t, kLeavesPerStep> lengths{};
    lengths.fill(kChunkSize);
    for (Range rest = slice.input; rest.size > 0; output += kLeavesPerStep * slice.item_output_size()) {
      const size_t leaves = std::min<uint64_t>(rest.size / kChunkSize, kLeavesPerStep);
      const Range step = rest.take(leaves * kChunkSize);
      hash_leaves_on(kernel, slice.parameters->algorithm, locate_items(step, std::span(lengths).first(leaves)), output);
    }
    return result;
  } catch (...) {
    return {.error = std::current_exception()};
  }
}

}  // namespace hopsum
