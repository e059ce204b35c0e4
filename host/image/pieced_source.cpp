#include "image/pieced_source.h"

#include <algorithm>

#include "hopsum/error.h"
#include "input/buffer.h"

namespace hopsum {

void PiecedSource::read(uint64_t offset, MutableBytes into) const {
  while (!into.empty()) {
    const Piece piece = locate_piece(offset, into.size());
    piece.source != nullptr ? piece.source->read(piece.offset, into.first(piece.size))
                            : static_cast<void>(std::ranges::fill(into.first(piece.size), 0));
    offset += piece.size;
    into = into.subspan(piece.size);
  }
}

Extent PiecedSource::extent_at(uint64_t offset) const {
  // More pieces give the engine longer runs, but make it wait longer for the answer.
  constexpr int kMaxPieces = 1024;
  const uint64_t total = *size();
  Extent extent{false, offset}, inner;
  Piece asked;
  try {
    for (int count = 0; count < kMaxPieces && extent.end < total; ++count) {
      const Piece piece = locate_piece(extent.end, total - extent.end);
      // A search for the next hole can be long, so its answer serves for all the pieces before that.
      if (count == 0 || piece.source != asked.source || piece.offset < asked.offset || piece.offset >= inner.end) {
        inner = piece.source != nullptr ? piece.source->extent_at(piece.offset) : Extent{.is_hole = true};
        asked = piece;
      }
      if (count > 0 && inner.is_hole != extent.is_hole) break;
      extent = {inner.is_hole, extent.end + std::min(piece.size, inner.end - piece.offset)};
    }
  } catch (const Error&) {
    if (extent.end == offset) extent.end += kSliceSize;  // it counts as data, so reading it will say what is wrong
  }
  return extent.end > offset ? extent : Extent();
}

bool PiecedSource::is_cached(uint64_t offset, uint64_t size) const {
  try {
    const Piece piece = size > 0 ? locate_piece(offset + size / 2, size - size / 2) : Piece();
    return piece.source == nullptr || piece.source->is_cached(piece.offset, piece.size);
  } catch (const Error&) {
    return true;
  }
}

ByteView PiecedSource::read_uncached(uint64_t offset, size_t size, MutableBytes room) const {
  for (size_t done = 0; done < size;) {
    const Piece piece = locate_piece(offset + done, size - done);
    uint8_t* const place = room.data() + done;
    if (piece.source == nullptr) {
      std::fill_n(place, piece.size, 0);
    } else {
      // A direct read needs room that starts on a page.
      const Buffer own = done % kPageSize == 0 ? Buffer() : Buffer(piece.size + 2 * kPageSize);
      const ByteView bytes =
          piece.source->read_uncached(piece.offset, piece.size, own.size() > 0 ? own.bytes() : room.subspan(done));
      if (bytes.data() != place) std::ranges::copy(bytes, place);
    }
    done += piece.size;
  }
  return room.first(size);
}

}  // namespace hopsum
