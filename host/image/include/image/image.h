#pragma once

#include "hopsum/image.h"
#include "image/map_file.h"
#include "image/ranges.h"
#include "storage/storage.h"

namespace hopsum {

// What an Image found, beside its whole leaves.
struct ImageReport {
  HashOutput digest = {};
  Bytes first_cv = {}, tail_cv = {};  // as in MapEnd; empty if not read
  std::vector<ByteRange> unreadable = {};
};

// An open file that gives chaining values. A daemon may be the one that reads it, so consumers never get its bytes.
// Each method throws if the file changes.
class Image {
 public:
  virtual ~Image() = default;

  // Hashes the image, but does not read the leaves that are `known`. With `leaves`, the function must be a tree.
  virtual ImageReport hash(const Parameters& parameters, const LeafRuns& known, std::shared_ptr<Consumer> leaves) = 0;

  // Hashes the chunks in `part` of a message of `message_size` bytes, even if some cannot be read. It gives no digest.
  virtual ImageReport scan(const Parameters& parameters, ByteRange part, uint64_t message_size,
                           std::shared_ptr<Consumer> leaves) = 0;

  // Runs the final node over the image's own first chunk, and a map's leaves and tail.
  virtual HashOutput implied_digest(const Parameters& parameters, const MapEnd& end, const LeafRuns& leaves) = 0;

  // Hashes the leaves in these ranges, which must be whole leaves and in order. Throws if any cannot be read.
  virtual Usage read_leaves(const Algorithm& algorithm, const std::vector<ByteRange>& ranges,
                            std::shared_ptr<Consumer> leaves) = 0;

  // The same, but it returns their chaining values too.
  std::pair<Bytes, Usage> chaining_values(const Algorithm& algorithm, const std::vector<ByteRange>& ranges);

  // The ranges, in order, that a qcow2 image holds itself and so does not take from its backing file.
  virtual std::vector<ByteRange> overlay() = 0;

  // The ranges, in order, that are known to be zeros without being read.
  virtual std::vector<ByteRange> holes() = 0;

  // Makes these bytes the message.
  virtual void narrow_to(ByteRange range);

  // Throws if `output` is one of the files that the image is read from.
  void check_is_not(const std::string& output) const;

  std::optional<uint64_t> size;        // nothing for a pipe
  std::vector<ImageLayer> layers{{}};  // the file, and then each file that it depends on
  bool is_narrowed = false;
};

// The holes of a range, by their offsets within it.
std::vector<ByteRange> find_holes(const Range& range, Engine& engine);

// Its leaves are hashed by a daemon that can read the file, if there is one, and otherwise by the session's engine.
std::shared_ptr<Image> open_image(Session& session, const std::string& path, NameOrigin origin, Caching caching,
                                  const ImageView& view = {});

// The storage's own queue for whole files. For any other view, one that hashes those bytes of each file.
// `on_open` may throw to refuse an image.
std::unique_ptr<FileQueue> open_queue(Session& session, const ImageView& view, FileQueue::Options options,
                                      std::function<void(const Image&)> on_open = {});

}  // namespace hopsum
