#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace hopsum {

// Threads that call a GPU's driver, which may hang. A thread that misses a deadline is abandoned. Thread-safe.
class DriverThreads {
 public:
  using Clock = std::chrono::steady_clock;

  // Runs `call`. If that takes longer than `limit`, it throws DeviceFault when the call returns.
  using Timed = std::function<void(std::chrono::milliseconds limit, const std::function<void()>& call)>;

  // Called when a deadline passes, with words such as "did not answer within 5 ms". The late call may never return.
  using OnOverrun = std::function<void(const std::string& how)>;

  // Deadlines are checked once in each `period`.
  explicit DriverThreads(Clock::duration period) : period_(period) {}

  // `work` must keep this object alive, since a thread that hangs outlives stop().
  void start(std::function<void(const Timed&)> work, OnOverrun on_overrun);

  // Waits a little for the threads to end, and leaves behind those that do not. No thread may be started after it.
  void stop();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Thread {
    OnOverrun on_overrun;
    std::thread handle = {};
    Clock::time_point deadline = Clock::time_point::max();
    std::chrono::milliseconds limit = {};
    bool is_abandoned = false, has_ended = false;
  };

  void call_with_deadline(Thread& thread, std::chrono::milliseconds limit, const std::function<void()>& call);
  void watch();

  const Clock::duration period_;

  std::mutex mutex_;  // guards all below
  std::condition_variable changed_;
  std::list<Thread> threads_;
  std::thread watchdog_;
  bool stopping_ = false;
};

}  // namespace hopsum
