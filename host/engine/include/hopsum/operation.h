// Hashing that is under way. Engine::start makes it.
#pragma once

#include <exception>
#include <functional>
#include <map>
#include <string>

#include "hopsum/hasher.h"
#include "hopsum/source.h"

namespace hopsum {

// How many bytes each back end hashed: "cpu", "gpu0" and so on. Holes count as "zeros", and the leaves of ready-made
// chaining values as "supplied".
using Usage = std::map<std::string, uint64_t, std::less<>>;

inline void add_usage(Usage& total, const Usage& more) {
  for (const auto& [backend, bytes] : more) total[backend] += bytes;
}

struct Result {
  Bytes digest;
  uint64_t size = 0;  // of the input
  Usage usage;
};

// The result of an operation. The digest is read in pieces, so that a long one need not be held in memory.
struct HashOutput {
  uint64_t size = 0;  // of the input
  Usage usage = {};
  std::function<void(MutableBytes)> squeeze = {};  // writes the digest's next bytes; null unless the product is kDigest

  // These make one from a digest that is already known, or from a finished hasher.
  static HashOutput of(Bytes digest, uint64_t size, Usage usage);
  static HashOutput of(Hasher finished, Usage usage = {});

  Bytes first(size_t length) const;
  Result result(size_t length) const { return {first(length), size, usage}; }
};

// Receives a message in order, with chaining values in place of its whole leaves.
class Consumer {
 public:
  virtual ~Consumer() = default;
  virtual void on_bytes(ByteView /*bytes*/) {}  // the first chunk and the tail, or all of a message with no tree
  virtual void on_chaining_values(ByteView /*cvs*/) {}
  virtual void on_zero_leaves(uint64_t /*count*/) {}
};

struct OperationProgress {
  uint64_t done_bytes = 0;
  bool has_requested_all = false;  // every read has been asked for, so the disk is free for another input
};

enum class Product {
  kDigest,
  kChainingValues,  // there is no final node: only the consumer sees them
  kBytes,           // nothing is hashed: the consumer gets the input as it is
};

// The consumer and the callbacks run one at a time on the engine's threads, so they must not wait for the engine.
struct OperationOptions {
  Product product = Product::kDigest;
  std::shared_ptr<Consumer> consumer = {};  // may throw to fail the operation

  uint64_t position = 0;                // for kChainingValues: where in its message the input starts
  std::optional<Hasher> absorbed = {};  // for kDigest: all of the message that comes before the input
  uint64_t bytes_to_follow = 0;         // how much later operations of this job will hash, to judge if a GPU pays

  std::function<void(const OperationProgress&)> on_progress = {};

  // Called once, when no source is being read any more. Must not throw.
  std::function<void(std::exception_ptr error, HashOutput output)> on_done = {};
};

class OperationState;

// Thread-safe. An operation must end before its engine does. If it has `on_done`, it runs on by itself, and `on_done`
// gets the output. Otherwise, destroying it cancels the work and waits until no source is being read.
class Operation {
 public:
  explicit Operation(std::shared_ptr<OperationState> state) : state_(std::move(state)) {}
  Operation(Operation&&) = default;
  ~Operation();

  // Helps with the work until it has ended. Throws what it failed with.
  HashOutput wait();
  void cancel();
  OperationProgress progress() const;

 protected:
  std::shared_ptr<OperationState> state_;
};

// An operation whose message comes in parts. No method blocks.
class OpenOperation : public Operation {
 public:
  using Operation::Operation;

  void append(Range range);

  // Appends the whole source. The operation fails if the source changes while it is read.
  void append(std::shared_ptr<Source> source);

  // The message so far must end on a leaf boundary.
  void append_chaining_values(Bytes cvs);

  // Runs `callback` once every whole leaf appended so far has been consumed. It may take the usage so far, or throw.
  void then(std::function<void(Usage&)> callback);

  // A customization given here replaces that of the parameters.
  void close(std::optional<Bytes> customization = {});
};

// Messages that lie one after another. Short ones share SIMD lanes and GPU launches.
struct MessageRun {
  Range bytes;
  std::vector<uint64_t> lengths = {bytes.size};
};

}  // namespace hopsum
