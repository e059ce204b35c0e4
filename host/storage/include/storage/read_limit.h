#pragma once

#include <mutex>

#include "hopsum/engine.h"

namespace hopsum {

// Gives each read its turn, so that all of them together keep to a rate. Thread-safe.
class ReadLimit {
 public:
  using Clock = std::chrono::steady_clock;

  // At a lower rate, the shortest read would not be smooth.
  static constexpr uint64_t kMinRate = uint64_t{64} << 10;

  // Throws if the rate is too low.
  ReadLimit(Engine& engine, uint64_t bytes_per_second);

  // What to read in one go: whole chunks, for about a twentieth of a second.
  uint64_t step() const { return step_; }

  // Returns when this many more bytes may be read. Throws if the engine is cancelled, or the limit has ended.
  void wait_for(uint64_t bytes);

  // Takes the next turn without waiting, and says when it comes.
  Clock::time_point reserve(uint64_t bytes, Clock::time_point now);

  // Nobody wants the results any more.
  void end() { has_ended_ = true; }

  uint64_t reserved_bytes() const { return reserved_bytes_; }

 private:
  Engine& engine_;
  const uint64_t rate_, step_;
  std::atomic<uint64_t> reserved_bytes_ = 0;
  std::atomic<bool> has_ended_ = false;

  std::mutex mutex_;  // guards the one below
  std::optional<Clock::time_point> last_turn_;
};

// The same bytes, but every read of them waits for its turn. With no limit, these return what they are given.
std::shared_ptr<Source> limited(std::shared_ptr<Source> source, const std::shared_ptr<ReadLimit>& limit);
Range limited(Range range, const std::shared_ptr<ReadLimit>& limit);

}  // namespace hopsum
