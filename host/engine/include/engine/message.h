// Hashing one message from a thread that can wait.
#pragma once

#include "engine/pipeline.h"
#include "input/file.h"

namespace hopsum {

// Runs the final node.
class HasherConsumer : public TreeConsumer {
 public:
  explicit HasherConsumer(const Algorithm& algorithm) : hasher(algorithm) {}
  void on_bytes(ByteView bytes) override { hasher.absorb(bytes); }
  void on_chaining_values(ByteView cvs) override { hasher.absorb_chaining_values(cvs); }
  void on_zero_leaves(uint64_t count) override { hasher.absorb_zeros(count * kChunkSize); }

  HashOutput finish(const Parameters& parameters, Usage usage);

  Hasher hasher;
};

// A pipeline whose caller works while it waits. Destroying it unfinished cancels the work.
class BlockingPipeline {
 public:
  BlockingPipeline(Executor& executor, const Algorithm& algorithm, std::shared_ptr<TreeConsumer> consumer,
                   uint64_t position = 0);
  BlockingPipeline(const BlockingPipeline&) = delete;
  BlockingPipeline& operator=(const BlockingPipeline&) = delete;
  ~BlockingPipeline();

  // These throw once the message has failed.
  void push(Range range);
  Usage finish();

 private:
  struct Outcome {
    std::exception_ptr error;
    Usage usage;
    std::atomic<bool> done = false;
  };

  void rethrow() const;

  Executor& executor_;
  std::shared_ptr<Outcome> outcome_ = std::make_shared<Outcome>();
  std::shared_ptr<Pipeline> pipeline_;
};

// Reads a pipe, or any file in order, to its end through a few recycled buffers. Returns its length.
uint64_t pour(File& file, Executor& executor, const std::function<void(Range)>& absorb);

// Hashes all of an input, and throws if it changed meanwhile. `size` is what prepare_ranges gave.
HashOutput hash_file(const std::shared_ptr<File>& file, std::optional<uint64_t> size, Executor& executor,
                     MessageSink& sink);
HashOutput hash_file(const std::shared_ptr<File>& file, Executor& executor, const Parameters& parameters,
                     Caching caching = Caching::kCached);

}  // namespace hopsum
