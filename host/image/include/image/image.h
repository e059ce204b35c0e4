#pragma once

#include "hopsum/image.h"
#include "image/map_file.h"
#include "storage/storage.h"

namespace hopsum {

// Adds a range that starts no earlier than the last, joined to that if they touch; and does so for ranges in any order.
void extend(std::vector<ByteRange>& ranges, ByteRange more);
std::vector<ByteRange> merged(std::vector<ByteRange> ranges);

// Gives its argument the whole leaves from byte 8192 on, in order. It may be called again, to give the same.
using LeafRuns = std::function<void(const std::function<void(LeafRun)>&)>;

// What an Image found, beside its whole leaves.
struct ImageReport {
  HashOutput digest = {};
  Bytes first_cv = {}, tail_cv = {};  // as in MapEnd; empty if not read
  std::vector<ByteRange> unreadable = {};
};

// An open file as leaf maps see it, wherever it lies: its chaining values come here, and its bytes need not.
// Each method throws if the file changes. Consumers get no bytes.
class Image {
 public:
  virtual ~Image() = default;

  // All of it, or all after the leaves that are known. Without a consumer, any function will do.
  virtual ImageReport hash(const Parameters& parameters, const LeafRuns& known, std::shared_ptr<Consumer> leaves) = 0;

  // The chunks in `part` of a message of `message_size` bytes, going on past those that cannot be read. No digest.
  virtual ImageReport scan(const Parameters& parameters, ByteRange part, uint64_t message_size,
                           std::shared_ptr<Consumer> leaves) = 0;

  // The final node over its own first chunk, and a map's leaves and tail.
  virtual HashOutput implied_digest(const Parameters& parameters, const MapEnd& end, const LeafRuns& leaves) = 0;

  // The leaves in these ranges, which are of whole leaves and in order. Throws if any cannot be read.
  virtual Usage read_leaves(const Algorithm& algorithm, const std::vector<ByteRange>& ranges,
                            std::shared_ptr<Consumer> leaves) = 0;

  // Of qcow2: what the top file holds itself, and so does not take from its backing file. In order.
  virtual std::vector<ByteRange> overlay() = 0;

  // Makes these bytes the message.
  virtual void narrow_to(ByteRange range);

  // Throws if `output` is one of the files that the image is read from.
  void check_is_not(const std::string& output) const;

  std::optional<uint64_t> size;        // nothing for a pipe
  std::vector<ImageLayer> layers{{}};  // the file, and then its backing files
  bool is_narrowed = false;
};

// Its leaves are hashed by a daemon that can read the file, if there is one, and otherwise by the session's engine.
std::shared_ptr<Image> open_image(Session& session, const std::string& path, NameOrigin origin, Caching caching,
                                  const ImageView& view = {});

// The storage's own queue for whole files. For any other view, one that hashes those bytes of each file.
// `on_open` may throw to refuse an image.
std::unique_ptr<FileQueue> open_queue(Session& session, const ImageView& view, FileQueue::Options options,
                                      std::function<void(const Image&)> on_open = {});

}  // namespace hopsum
