#pragma once

#include <deque>
#include <mutex>
#include <variant>

#include "engine/executor.h"

namespace hopsum {

// Receives a message in order, with chaining values in place of its whole leaves.
class TreeConsumer {
 public:
  virtual ~TreeConsumer() = default;
  virtual void on_bytes(ByteView bytes) = 0;  // of the first chunk or the tail; all of a message with no tree
  virtual void on_chaining_values(ByteView cvs) = 0;
  virtual void on_zero_leaves(uint64_t count) = 0;
};

// Cuts one message into slices, keeps a window of them under way, and hands their results on in order.
//
// No method blocks. The consumer and all callbacks run one at a time, as tasks of the executor, and may throw to fail
// the message. Methods are thread-safe.
class Pipeline : public std::enable_shared_from_this<Pipeline> {
 public:
  // Called once, after close() or a failure, when no source is being read any more.
  using Done = std::function<void(std::exception_ptr, Usage)>;

  // `position` is where in the message the first byte pushed lies.
  Pipeline(Executor& executor, const Algorithm& algorithm, std::shared_ptr<TreeConsumer> consumer, Done done,
           uint64_t position = 0);

  void push(Range range) { enqueue(std::move(range)); }

  // The caller has checked that they fall on a leaf boundary.
  void push_chaining_values(Bytes cvs) { enqueue(std::move(cvs)); }

  // Runs once every whole leaf pushed before has been consumed. It may take the usage so far.
  using Callback = std::function<void(Usage&)>;
  void then(Callback callback) { enqueue(std::move(callback)); }

  void close() { enqueue(End{}); }
  void cancel();

 private:
  struct End {};
  struct ZeroLeaves {
    uint64_t count;
  };
  struct Pending {
    SliceResult result;
    std::atomic<bool> ready = false;
  };
  using Input = std::variant<Range, Bytes, Callback, End>;
  using Step = std::variant<Range, Bytes, Callback, End, ZeroLeaves, std::shared_ptr<Pending>>;

  void enqueue(Input input);
  bool claim();
  void run();
  bool advance();
  bool issue();
  void cut(Range& range);
  void submit(Range leaves);
  bool fold();
  bool wind_down();

  Executor& executor_;
  const std::shared_ptr<const Parameters> parameters_;
  const std::shared_ptr<Job> job_ = std::make_shared<Job>();

  std::mutex mutex_;  // guards the three below
  std::deque<Input> inputs_;
  bool running_ = false, dirty_ = false;

  // These belong to the one task that is running.
  std::shared_ptr<TreeConsumer> consumer_;
  Done done_;
  std::deque<Step> steps_;
  Range current_;
  Extent extent_{false, 0};  // of `current_`
  Bytes partial_leaf_;
  uint64_t position_;
  Usage usage_;
  std::exception_ptr error_;
  bool ended_ = false;
};

}  // namespace hopsum
