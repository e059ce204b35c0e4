#pragma once

#include "hopsum/source.h"

namespace hopsum {

// A source whose bytes lie scattered in others. It passes on what those know of holes and of the page cache.
class PiecedSource : public Source {
 public:
  void read(uint64_t offset, MutableBytes into) const override;
  Extent extent_at(uint64_t offset) const override;
  bool is_cached(uint64_t offset, uint64_t size) const override;
  ByteView read_uncached(uint64_t offset, size_t size, MutableBytes room) const override;

 protected:
  struct Piece {
    uint64_t size = 0;
    const Source* source = nullptr;  // null for zeros
    uint64_t offset = 0;
  };

  // The bytes from `offset` on that lie together: at least one, and at most `limit`.
  virtual Piece locate_piece(uint64_t offset, uint64_t limit) const = 0;
};

}  // namespace hopsum
