#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "hopsum/engine.h"
#include "input/source.h"

namespace hopsum {

// Shared by the slices of one input. Inputs take turns, so that a huge one cannot starve a small one.
struct Job {
  std::atomic<bool> cancelled = false;
};

struct SliceResult {
  Bytes output;  // chaining values or digests
  Usage usage;
  std::exception_ptr error;
};

// The unit of work: whole leaves, or a batch of messages.
struct Slice {
  std::shared_ptr<Job> job;
  std::shared_ptr<const Parameters> parameters;  // of these, leaves need only the algorithm
  Range input;                                   // released as soon as it has been read for the last time
  std::vector<uint32_t> lengths;                 // of the messages in `input`; empty for leaves
  std::function<void(SliceResult)> done;         // called once, as a task of the executor

  bool is_leaves() const { return lengths.empty(); }
  // Whether it may share a batch, or a call, with slices of this kind and these parameters.
  bool goes_with(bool are_leaves, const Parameters& theirs) const {
    return is_leaves() == are_leaves &&
           (are_leaves ? parameters->algorithm == theirs.algorithm : *parameters == theirs);
  }
  size_t item_count() const { return is_leaves() ? input.size / kChunkSize : lengths.size(); }
  size_t item_output_size() const { return is_leaves() ? parameters->algorithm.cv_size : parameters->length; }
};

// A finished message, whose output is drawn in pieces so that a long one needs no memory.
struct HashOutput {
  uint64_t size = 0;  // of the input
  Usage usage;
  std::function<void(MutableBytes)> squeeze;

  // Of an output that has already been drawn.
  static HashOutput of(Bytes output, uint64_t size, Usage usage);

  Bytes first(size_t length) const {
    Bytes bytes(length);
    squeeze(bytes);
    return bytes;
  }

  Result result(size_t length) const { return {first(length), size, usage}; }
};

// Takes one message in order, from one thread. Destroying it unfinished cancels the work.
class MessageSink {
 public:
  virtual ~MessageSink() = default;
  // May return before `range` has been read.
  virtual void absorb(Range range) = 0;
  virtual HashOutput finish() = 0;
};

// Runs slices: on this machine's cores and GPUs, or on daemons. Every method is thread-safe.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual void submit(Slice slice) = 0;

  // Runs `task` soon, on some thread. It must not throw, nor wait for other tasks.
  virtual void post(std::function<void()> task) = 0;

  // Runs tasks on the calling thread until `done()`, which tasks make true. `done` is quick, and calls nothing here.
  virtual void work_until(const std::function<bool()>& done) = 0;

  virtual unsigned threads() const = 0;

  // How many slices one input must have under way to keep every back end busy.
  virtual size_t window() const = 0;

  // Null unless a caller may hash a small input itself instead.
  virtual const CpuKernel* local_kernel() const { return nullptr; }

  // `size` is the message's, if known, and only chooses the route.
  virtual std::unique_ptr<MessageSink> open_message(const Parameters& parameters, std::optional<uint64_t> size);

  // Input bytes dealt with so far, for a progress display.
  std::atomic<uint64_t> progress = 0;
};

inline void add_usage(Usage& total, const Usage& more) {
  for (const auto& [backend, bytes] : more) total[backend] += bytes;
}

inline std::exception_ptr cancellation() { return std::make_exception_ptr(Error(ErrorKind::kCancelled, "cancelled")); }

}  // namespace hopsum
