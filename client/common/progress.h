#pragma once

#include <atomic>

#include "common/console.h"

namespace hopsum::cli {

// Shows a bar with the rate and the time left, if standard error is a terminal and the work lasts a second.
// Elsewhere it writes a line every few seconds, if the console asks for that.
class Progress {
 public:
  // Works out the bytes to do, or gives 0. It runs on its own thread, and only if the bar appears.
  using Total = std::function<uint64_t(const std::atomic<bool>& stop)>;

  Progress(Console& console, const std::atomic<uint64_t>& done, Total total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

 private:
  void run(const std::atomic<uint64_t>& done, uint64_t before, const Total& find_total);
  bool sleep(std::chrono::milliseconds time);

  Console& console_;
  bool draws_bar_ = false;
  std::mutex mutex_;
  std::condition_variable stopped_;
  std::atomic<bool> stop_ = false;
  std::jthread thread_;
};

}  // namespace hopsum::cli
