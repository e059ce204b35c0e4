// The one type of input: a file, a pipe, memory on the host or on a GPU, or anything else that can give bytes.
#pragma once

#include <atomic>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "hopsum/bytes.h"

namespace hopsum {

// The unit of work of a core.
inline constexpr size_t kSliceSize = size_t{1} << 20;

// What Source::disk returns on a FUSE or network mount. Such a source is read in order, one read at a time, since a
// read elsewhere can make the mount fetch far more than was asked for.
inline constexpr uint64_t kRemoteDisk = std::numeric_limits<uint64_t>::max();

// The same for a bucket or the web. Each read waits long for its first byte, so many run at once.
inline constexpr uint64_t kNetworkDisk = kRemoteDisk - 1;

struct Extent {
  bool is_hole = false;
  uint64_t end = std::numeric_limits<uint64_t>::max();
};

// Where bytes lie.
struct Memory {
  enum class Kind { kPageable, kPinned, kDevice };

  const uint8_t* data = nullptr;  // null if they must be read
  Kind kind = Kind::kPageable;
  int gpu = 0;  // for kDevice

  bool is_on_device() const { return kind == Kind::kDevice; }
};

// How another process could read a source for itself. At most one of the two ways is given.
struct Location {
  int descriptor = -1;  // of a file that is open here, in which the source's bytes begin at `start`
  uint64_t start = 0;
  std::string path = {}, version = {};  // of a file that only daemons can see, as they describe it
};

// Any number of threads may call the const methods at once. Failures throw Error.
class Source {
 public:
  virtual ~Source() = default;

  // Nothing for a stream, which has only `read_next`.
  virtual std::optional<uint64_t> size() const { return std::nullopt; }

  // Fills all of `into`.
  virtual void read(uint64_t offset, MutableBytes into) const;

  // The next bytes in order. Fills `into` unless the input ends, or `stop` is set while it waits.
  virtual size_t read_next(MutableBytes into, const std::atomic<bool>* stop);

  virtual Memory memory(uint64_t /*offset*/, uint64_t /*size*/) const { return {}; }

  // For a source that lies in host memory in pieces: the rest of the piece that `offset` is in. Otherwise empty.
  virtual ByteView piece_at(uint64_t /*offset*/) const { return {}; }

  // The run of data, or of known zeros, that `offset` lies in.
  virtual Extent extent_at(uint64_t /*offset*/) const { return {}; }

  // Throws if it has changed since it was opened.
  virtual void check_unchanged() const {}

  // A guess at whether reading these bytes needs no waiting. If it does, readers fetch them ahead of the hashing.
  virtual bool is_cached(uint64_t /*offset*/, uint64_t /*size*/) const { return true; }

  // Reads bytes that are not cached. `room` starts on a page and has two pages to spare. The result lies within it.
  virtual ByteView read_uncached(uint64_t offset, size_t size, MutableBytes room) const;

  // Sources with the same number share a queue of reads.
  virtual uint64_t disk() const { return 0; }

  virtual Location location() const { return {}; }

  // How many of its bytes make a good unit of work.
  virtual uint64_t slice_size() const { return kSliceSize; }

  // The most that a reader should ask of it at once, in whole chunks.
  virtual uint64_t longest_read() const { return std::numeric_limits<uint64_t>::max(); }
};

// Part of a source, which it keeps alive.
struct Range {
  std::shared_ptr<const Source> source;
  uint64_t offset = 0;
  uint64_t size = 0;

  Range part(uint64_t start, uint64_t count) const { return {source, offset + start, count}; }

  // Removes and returns the first `count` bytes. An emptied range lets go of its source.
  Range take(uint64_t count);

  void read(uint8_t* into) const { source->read(offset, {into, size}); }
  Memory memory() const { return source ? source->memory(offset, size) : Memory(); }

  // As many of the bytes from `start` on as lie together in host memory. Empty if they must be read.
  ByteView piece_at(uint64_t start) const;
};

enum class Caching {
  kAuto,          // what is in the page cache is read from it, and most of the rest bypasses it
  kDirect,        // nothing goes through the page cache, or reading fails
  kDirectIfAble,  // the same, but a file system that has no direct I/O is read as it allows
};

// A file, a block device or a pipe.
std::shared_ptr<Source> open_file(const std::string& path, Caching caching = Caching::kAuto);

// `owner`, if any, is released with the last range over the bytes.
Range range_over(ByteView bytes, std::shared_ptr<const void> owner = nullptr);
Range range_over(Memory memory, uint64_t size, std::shared_ptr<const void> owner = nullptr);

// Pieces that lie apart, as if they lay one after another.
Range range_over_all(std::span<const ByteView> pieces, std::shared_ptr<const void> owner = nullptr);

Range range_owning(Bytes bytes);
Range range_of_zeros(uint64_t count);
Range join_ranges(Range first, Range second);

}  // namespace hopsum
