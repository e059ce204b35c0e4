#pragma once

#include "dataset/map_file.h"
#include "hopsum/engine.h"

namespace hopsum {

struct ByteRange {
  uint64_t offset = 0, length = 0;

  uint64_t end() const { return offset + length; }
  bool operator==(const ByteRange&) const = default;
};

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

// Which bytes of a file are the message.
struct ImageView {
  ImageFormat format = ImageFormat::kRaw;
  std::vector<std::string> allowed_backing = {};  // files and folders, beside the image's own folder
  std::optional<ByteRange> range = {};

  bool is_whole_file() const { return format == ImageFormat::kRaw && !range; }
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

  std::optional<uint64_t> size;        // nothing for a pipe
  std::vector<ImageLayer> layers{{}};  // the file, and then its backing files
  bool is_narrowed = false;
};

class LocalImage : public Image {
 public:
  // For an owner that must keep pace with a slow reader, or keep a file that may stall off the engine's threads.
  struct Pacing {
    uint64_t step_size = UINT64_MAX;
    std::function<void()> between_steps = {};  // on the calling thread
    bool reads_on_calling_thread = false;
    std::function<void(const OperationProgress&)> on_progress = {};
  };

  LocalImage(Engine& engine, std::shared_ptr<Source> source);

  void set_pacing(Pacing pacing) { pacing_ = std::move(pacing); }

  ImageReport hash(const Parameters& parameters, const LeafRuns& known, std::shared_ptr<Consumer> leaves) override;
  ImageReport scan(const Parameters& parameters, ByteRange part, uint64_t message_size,
                   std::shared_ptr<Consumer> leaves) override;
  HashOutput implied_digest(const Parameters& parameters, const MapEnd& end, const LeafRuns& leaves) override;
  Usage read_leaves(const Algorithm& algorithm, const std::vector<ByteRange>& ranges,
                    std::shared_ptr<Consumer> leaves) override;
  std::vector<ByteRange> overlay() override;
  void narrow_to(ByteRange range) override;

 private:
  HashOutput run(OpenOperation operation, Range rest);

  Engine& engine_;
  const std::shared_ptr<Source> source_;
  uint64_t start_ = 0;
  Pacing pacing_;
};

}  // namespace hopsum
