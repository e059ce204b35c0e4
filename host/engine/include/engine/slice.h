#pragma once

#include <chrono>
#include <mutex>

#include "hopsum/operation.h"

namespace hopsum {

inline std::exception_ptr cancellation() { return std::make_exception_ptr(Error(ErrorKind::kCancelled, "cancelled")); }

// Shared by the slices of one operation. Jobs take turns, so that a huge one cannot starve a small one.
class Job {
 public:
  // Only the first failure counts.
  void fail(const std::exception_ptr& error) {
    const std::lock_guard lock(mutex_);
    if (!has_failed_) error_ = error;
    has_failed_ = true;
  }
  std::exception_ptr error() const { return has_failed_ ? error_ : nullptr; }

  const std::chrono::steady_clock::time_point began = std::chrono::steady_clock::now();

 private:
  std::mutex mutex_;
  std::exception_ptr error_;
  std::atomic<bool> has_failed_ = false;
};

struct SliceResult {
  Bytes output = {};  // chaining values, digests or the bytes themselves
  Usage usage = {};
  std::exception_ptr error = {};
};

// Why a GPU that is still in service could not do a slice.
struct GpuFailure {
  int gpu;
  std::string why;
};

// The unit of work.
struct Slice {
  enum class Kind {
    kLeaves,
    kMessages,
    kDownload,  // copies bytes that the CPU needs from a GPU
    kGpuWork,   // runs `work`, for Engine::run_on_gpu
  };

  Kind kind;
  std::shared_ptr<Job> job;
  std::shared_ptr<const Parameters> parameters;  // leaves need only the algorithm
  Range input;                                   // released as soon as it has been read for the last time
  std::vector<uint32_t> lengths = {};            // of the messages in `input`
  std::function<void(int gpu)> work = {};
  uint64_t bytes_after = 0;                    // how much of its job follows this slice
  double supply_rate = 0;                      // the bytes a second that its disk delivers; 0 if it has no disk
  std::function<void(SliceResult)> done = {};  // called once, by a worker
  std::vector<GpuFailure> failures = {};

  bool is_leaves() const { return kind == Kind::kLeaves; }
  bool suits_gpus() const { return kind != Kind::kMessages || parameters->algorithm.runs_on_gpus(); }
  // Whether this slice may share a batch, or a call, with slices of the given kind and parameters.
  bool goes_with(Kind other, const Parameters& theirs) const {
    return kind == other && (is_leaves() ? parameters->algorithm == theirs.algorithm : *parameters == theirs);
  }
  size_t item_count() const { return is_leaves() ? input.size / kChunkSize : lengths.size(); }
  size_t item_output_size() const { return is_leaves() ? parameters->algorithm.cv_size : parameters->length; }
};

// How many bytes of a batch's buffers one message needs, in addition to its own bytes.
inline size_t batch_item_overhead(const Parameters& parameters) {
  return parameters.length + parameters.customization.size() + 64;
}

// A consumer that computes the message's digest from the bytes and chaining values that it receives.
class FinalNode : public Consumer {
 public:
  virtual HashOutput finish(const Parameters& parameters, Usage usage) = 0;
};

// Where slices go: to this machine's cores and GPUs, or to daemons. Thread-safe.
class SliceRunner {
 public:
  virtual ~SliceRunner() = default;

  virtual void submit(Slice slice) = 0;

  // How many slices one operation must have under way to keep every back end busy.
  virtual size_t window() const = 0;

  // How many slices are in flight to distant daemons at full speed. A queue of small inputs must look that far ahead.
  virtual size_t slices_in_transit() const { return 0; }

  // Starts an operation that gets the range's digest without slices, if this runner has a better way. Otherwise it
  // returns nothing. The operation ends by checking that the source has not changed.
  virtual std::optional<Operation> start_elsewhere(const Range& /*range*/, const Parameters& /*parameters*/,
                                                   const OperationOptions& /*options*/) {
    return std::nullopt;
  }

  // If a job of this size is better sent whole than in slices, returns the node that takes its bytes. Otherwise null.
  virtual std::unique_ptr<FinalNode> take_whole(const Parameters& /*parameters*/, std::optional<uint64_t> /*size*/) {
    return nullptr;
  }
};

}  // namespace hopsum
