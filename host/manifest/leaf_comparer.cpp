#include "manifest/leaf_comparer.h"

#include <algorithm>
#include <cstring>

#include "input/buffer.h"

namespace hopsum {

void LeafComparer::on_bytes(ByteView bytes) {
  thread_local Buffer scratch;
  const ByteView others = scratch.view_of(other_.part(position_, bytes.size()));
  for (size_t done = 0; done < bytes.size();) {
    const size_t count = std::min(bytes.size() - done, kChunkSize - position_ % kChunkSize);
    const size_t index = first_difference(bytes.subspan(done, count), others.subspan(done, count));
    if (index < count && position_ >= counted_until_) {
      differences_.add({1, position_ + index});
      counted_until_ = round_up(position_ + 1, kChunkSize);
    }
    done += count;
    position_ += count;
  }
}

size_t LeafComparer::first_difference(ByteView ours, ByteView theirs) const {
  if (std::memcmp(ours.data(), theirs.data(), ours.size()) == 0) return ours.size();
  const auto are_both_nan = [&](size_t index) {
    if (!cast_) return false;
    const size_t size = size_of(*cast_), into_value = (position_ + index) % size, start = index - into_value;
    return into_value <= index && start + size <= ours.size() && is_nan(*cast_, &ours[start]) &&
           is_nan(*cast_, &theirs[start]);
  };
  size_t index = 0;
  while (index < ours.size() && (ours[index] == theirs[index] || are_both_nan(index))) ++index;
  return index;
}

}  // namespace hopsum
