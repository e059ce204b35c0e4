#pragma once

#include <variant>

#include "hopsum/source.h"
#include "input/readers.h"

namespace hopsum {

// Turns the inputs of one message into pieces that a core can use without waiting. A piece is a hole, data that is
// already cached or in memory, or a buffer that a reader has filled. For one thread at a time.
class ReadAhead {
 public:
  struct Piece {
    Range range;
    bool is_hole = false;
    double supply_rate = 0;  // the bytes a second that its disk or pipe delivers; 0 if it came from neither
  };

  // A callback that runs when every piece before it has been taken.
  using Marker = std::function<void()>;
  using Stream = std::shared_ptr<Source>;
  using Input = std::variant<Range, Stream, Marker>;

  explicit ReadAhead(Readers& readers) : readers_(readers) {}

  void push(Input input);

  // Starts reads as far ahead as is useful. A reader thread calls `on_arrival` after each read. If the caller is
  // `starving`, it has no other work that would wake it, so one read may exceed the memory budget.
  void request(bool starving, const std::function<void()>& on_arrival);

  // Returns nothing if the next piece has not arrived yet. Throws if it could not be read.
  std::optional<Piece> take();

  bool has_requested_all() const { return inputs_.empty(); }
  uint64_t bytes_left() const { return bytes_left_; }  // not yet taken; streams do not count

  // Drops all that is left. True once no read is under way.
  bool stop();

 private:
  struct Fetch {
    ByteView bytes;
    BufferPool::Lent buffer;
    std::exception_ptr error;
    std::atomic<bool> has_arrived = false;
  };

  struct Ahead {
    Piece piece = {};
    std::shared_ptr<Fetch> fetch = {};
    Marker marker = {};
  };

  // What the reads under way share.
  struct Flags {
    std::atomic<bool> stopped = false, stream_ended = false;
  };

  bool request_range(Range& range, bool starving, const std::function<void()>& on_arrival);
  bool request_stream(const Stream& stream, bool starving, const std::function<void()>& on_arrival);
  std::shared_ptr<Readers::Queue> queue_for(const Source& source);
  size_t size_to_fetch(bool starving);
  void fetch(uint64_t known_size, size_t room, std::function<ByteView(MutableBytes)> read,
             const std::function<void()>& on_arrival);

  Readers& readers_;
  const std::shared_ptr<Flags> flags_ = std::make_shared<Flags>();
  std::shared_ptr<Readers::Queue> remote_queue_;  // shared by the inputs, so that their reads stay in order too
  std::deque<Input> inputs_;
  std::deque<Ahead> ahead_;
  size_t fetches_ = 0;  // in `ahead_`
  uint64_t bytes_left_ = 0;

  // The state of the input at the front of `inputs_`.
  struct Current {
    std::shared_ptr<Readers::Queue> queue;
    double supply_rate = 0;
    Extent extent{false, 0};
    uint64_t uncached_until = 0, uncached_run = 0;
  } current_;
};

}  // namespace hopsum
