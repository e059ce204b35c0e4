#pragma once

#include <future>

#include "hopsum/session.h"

namespace hopsum {

// While this lives, Session::progress reports the bytes that the job has dealt with.
class ProgressScope {
 public:
  // Works out the bytes to do, or gives 0. It runs on its own thread, and only if someone asks for progress.
  using Measure = std::function<uint64_t(const std::atomic<bool>& stop)>;

  ProgressScope(Session& session, Measure measure);
  ProgressScope(Session& session, uint64_t total_bytes);
  ProgressScope(const ProgressScope&) = delete;
  ProgressScope& operator=(const ProgressScope&) = delete;
  ~ProgressScope();

  Progress now();

 private:
  Session& session_;
  Measure measure_;
  const uint64_t done_before_ = session_.done_bytes();
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<uint64_t> total_ = 0;
  std::atomic<bool> stop_ = false;
  std::future<void> measuring_;
};

}  // namespace hopsum
