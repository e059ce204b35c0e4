// The leaf map's format, as docs/formats.md describes it.
#pragma once

#include "hopsum/hasher.h"
#include "hopsum/image.h"
#include "support/records.h"

namespace hopsum {

// One of the files that a message is read from.
struct ImageLayer {
  Version version;  // zeros unless it is a regular file
  ImageFormat format = ImageFormat::kRaw;

  bool operator==(const ImageLayer&) const = default;
};

struct MapHeader {
  Algorithm algorithm = kKt128;
  Bytes customization_digest;
  std::vector<ImageLayer> layers;  // the input, and then its backing files; never empty
  int64_t started_ns = 0;
  bool is_derived = false;  // some of its values came from another map

  // Whether the layers' versions would show any change since the map was begun.
  bool has_versions() const;
  bool was_settled() const;

  static Bytes digest_of(ByteView customization);
};

struct MapEnd {
  uint64_t size = 0;
  Bytes first_cv;  // of the first chunk, taken as a leaf
  Bytes tail_cv;   // of the leaf that the tail begins; zeros if there is no tail

  uint64_t whole_leaves() const { return size < kChunkSize ? 0 : size / kChunkSize - 1; }
  uint64_t tail_offset() const { return std::min<uint64_t>(size, (whole_leaves() + 1) * kChunkSize); }
  bool has_tail() const { return tail_offset() < size; }
};

// The chaining value of the chunk that starts with `bytes` and goes on with `suffix`.
Bytes chunk_cv(const Algorithm& algorithm, ByteView bytes, ByteView suffix = {});

class MapWriter {
 public:
  MapWriter(int descriptor, const MapHeader& header);
  // Carries on a map whose sound records end at `offset`.
  MapWriter(int descriptor, const Algorithm& algorithm, uint64_t offset);

  void add(ByteView cvs);
  void add_zero_leaves(uint64_t count);
  void finish(const MapEnd& end);

 private:
  void end_run();
  void end_run_if_due();

  Algorithm algorithm_;
  RecordWriter records_;
  Bytes cvs_;
  uint64_t zero_leaves_ = 0;
};

// Neighbouring leaves: all zeros, or with these chaining values.
struct LeafRun {
  uint64_t count = 0;
  ByteView cvs;  // empty for zeros

  void fold_into(Hasher& hasher) const {
    cvs.empty() ? hasher.absorb_zeros(count * kChunkSize) : hasher.absorb_chaining_values(cvs);
  }
};

// Reads a map's whole leaves in order. Errors leave the map's name to the caller.
class MapReader {
 public:
  static bool looks_like_map(int descriptor);

  // Throws unless there is a sound header.
  explicit MapReader(int descriptor);

  const MapHeader& header() const { return header_; }

  // Throws unless the map is whole. Checks the framing of all of it, without reading the chaining values.
  MapEnd read_end() const;

  // At most `limit` leaves; none at the end, or at the first record that is torn.
  LeafRun next_sound(uint64_t limit = UINT64_MAX);
  uint64_t sound_size() const { return sound_size_; }

  // The same, for leaves that must be there.
  LeafRun next(uint64_t limit);
  void skip(uint64_t leaves);

 private:
  bool load();

  RecordReader records_;
  MapHeader header_;
  LeafRun run_;
  uint64_t sound_size_ = 0;
};

}  // namespace hopsum
