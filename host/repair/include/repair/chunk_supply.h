// Takes the chunks that an image needs from copies of it. No chunk is taken unless it has the map's chaining value.
#pragma once

#include "image/map_check.h"
#include "repair/modes.h"

namespace hopsum::mend {

// Some of the wanted chunks, in order.
class ChunkBatch {
 public:
  // Gives `visit` the batches that make up `ranges`, which must be whole chunks of the map's.
  static void for_each(const LeafMap& map, ByteView customization, const std::vector<ByteRange>& ranges,
                       const std::function<void(ChunkBatch&)>& visit);

  uint64_t size() const;  // in bytes, rounded up to whole chunks

  // These need no source.
  const std::vector<ByteRange>& zeros() const { return zeros_; }

  // Reads the chunks that are still lacking, and takes those that are right. Gives an error that it met, if any.
  std::optional<Error> take_from(const Source& source, Engine& engine);

  std::vector<ByteRange> lacking() const;
  void for_each_taken(const std::function<void(uint64_t offset, ByteView)>& visit) const;

 private:
  struct Chunk {
    ByteRange range;
    Bytes cv;
    bool is_taken = false;
  };

  ChunkBatch(const Algorithm& algorithm, ByteView customization);

  Bytes cv_of(uint64_t offset, ByteView chunk) const;
  void add_edge(ByteRange range, const Bytes& cv);
  std::vector<ByteRange> runs(bool are_taken) const;  // as indices of neighbouring chunks
  MutableBytes bytes_of(ByteRange run) const;
  void read_run(const Source& source, ByteRange run);

  Algorithm algorithm_;
  Bytes suffix_;
  std::vector<Chunk> chunks_;
  std::vector<ByteRange> zeros_;
  Buffer bytes_;
};

// The request's sources. Each is raw or qcow2, and a raw one may be a stream.
class ImageSources {
 public:
  // Throws unless one of them can be opened.
  ImageSources(Job& job, const Version& target);

  // Batches must come in order, except for the first chunk.
  void fill(ChunkBatch& batch);

 private:
  struct Copy {
    std::string name;
    std::shared_ptr<Source> source;
    bool is_local = false, has_failed = false;
  };

  Copy open(const std::string& name, const Version& target) const;

  Job& job_;
  std::vector<Copy> copies_;
};

bool starts_as_qcow2(const Source& source);

}  // namespace hopsum::mend
