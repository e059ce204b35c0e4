// When to try work again, and on which daemon. hash.proto has the rule for which failures are worth it.
#pragma once

#include "remote/connection.h"
#include "remote/distance.h"

namespace hopsum::remote {

// Only ErrorKind::kUnavailable is tried again. Pauses are random, and double from 20 ms to a second. The work fails
// once it has made no progress for the length of `patience`.
class Backoff {
 public:
  explicit Backoff(std::chrono::milliseconds patience) : patience_(patience) {}

  // Nothing if the work must fail.
  std::optional<std::chrono::milliseconds> pause_after(const Error& error);
  void note_progress() { failing_since_.reset(); }

 private:
  std::chrono::milliseconds patience_, longest_pause_{};
  std::optional<std::chrono::steady_clock::time_point> failing_since_;
};

// The daemons that a client was given. Thread-safe.
class Fleet {
 public:
  Fleet(const ClientOptions& options, const Interrupt& check_running);

  size_t size() const { return members_.size(); }
  Connection& operator[](size_t index) { return members_[index].connection; }
  std::chrono::milliseconds patience() const { return patience_; }

  // Sleeps, and throws as soon as the work is cancelled.
  void pause(std::chrono::milliseconds time) const { members_[0].connection.wait_for(-1, 0, time); }

  // A daemon that has failed is shunned for a while, so that work goes to the others first.
  void shun(size_t index);
  bool is_shunned(size_t index) const;
  size_t first_from(size_t index) const;

  // Before any work. Daemons cannot share a limit, so all work then goes to one of them for as long as it answers.
  void limit_reading(uint64_t rate);
  std::optional<uint64_t> rate() const { return rate_; }

  Distance distance;  // to the farthest daemon; set when they are greeted, before any work

 private:
  struct Member {
    Connection connection;
    std::atomic<std::chrono::steady_clock::time_point> shunned_until = {};
  };

  std::deque<Member> members_;
  const std::chrono::milliseconds patience_;
  std::optional<uint64_t> rate_;
  std::atomic<size_t> sole_reader_ = 0;
};

// Takes one piece of work from daemon to daemon, and pauses after each round of them.
class Retry {
 public:
  // `check` throws if the work has been cancelled.
  explicit Retry(Fleet& fleet, size_t first = 0, Interrupt check = {})
      : fleet_(fleet), check_(std::move(check)), index_(fleet.first_from(first)) {}

  const Connection& daemon() const { return fleet_[index_]; }
  void note_progress() { backoff_.note_progress(); }

  // Throws `error` unless it is worth another attempt.
  void after(const Error& error);

  template <class Attempt>
  auto run(Attempt attempt) {
    while (true) {
      try {
        return attempt(daemon());
      } catch (const Error& error) {
        after(error);
      }
    }
  }

 private:
  Fleet& fleet_;
  const Interrupt check_;
  Backoff backoff_{fleet_.patience()};
  size_t index_, failures_ = 0;
};

}  // namespace hopsum::remote
