// The leaf map's format, as docs/formats.md describes it.
#pragma once

#include "hopsum/hasher.h"
#include "hopsum/image.h"
#include "support/records.h"
#include "support/work_file.h"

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

// Writes the leaves that it is given to a map. Errors name the map.
class MapWriter : public Consumer {
 public:
  // To continue an unfinished map, give the size of its undamaged part as `kept_size`.
  MapWriter(WorkFile& map, const MapHeader& header, uint64_t kept_size = 0);

  void on_chaining_values(ByteView cvs) override;
  void on_zero_leaves(uint64_t count) override;
  void finish(MapEnd end);

  // Writes out all the leaves so far.
  void flush();

 private:
  void append(uint32_t kind, ByteView payload);
  void end_run();

  const std::string path_;
  const Algorithm algorithm_;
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

// Passes a message's whole leaves to its argument, in order from byte 8192 on. Each call gives the same leaves.
using LeafRuns = std::function<void(const std::function<void(LeafRun)>&)>;

// Reads a map's whole leaves in order. Errors name the map.
class MapReader {
 public:
  // Throws unless the header is undamaged.
  MapReader(int descriptor, std::string path);

  const std::string& path() const { return path_; }
  const MapHeader& header() const { return header_; }

  // Throws unless the map is whole. It checks every record's frame, but reads no chaining values.
  // Its errors leave the name to the caller.
  // If `data` is given, it gets the ranges of the whole leaves that are not zeros.
  MapEnd read_end(std::vector<ByteRange>* data = nullptr) const;

  // Returns at most `limit` leaves. It returns none at the end, or at the first damaged record.
  LeafRun try_next(uint64_t limit = UINT64_MAX);
  uint64_t undamaged_size() const { return undamaged_size_; }  // of the records that have been read

  // These throw if the leaves are not there.
  LeafRun next(uint64_t limit);
  void skip(uint64_t leaves);
  LeafRuns runs(uint64_t leaves) const;

 private:
  void read_header();
  bool load_record();

  std::string path_;
  RecordReader records_;
  MapHeader header_;
  LeafRun run_;
  uint64_t undamaged_size_ = 0;
};

}  // namespace hopsum
