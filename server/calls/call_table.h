#pragma once

#include <condition_variable>
#include <unordered_set>

#include "calls/call.h"

namespace hopsum::server {

// The calls that are open, and who may join them. Thread-safe.
class CallTable {
 public:
  // A stalled call is left alone until others need its place or its memory.
  explicit CallTable(Context& context, std::chrono::milliseconds patience = std::chrono::seconds(5))
      : context_(context), patience_(patience) {}

  // Not OK once the daemon is draining.
  Status availability() const;

  // Adds the call, or says why not.
  Status admit(const std::shared_ptr<Call>& call);
  void remove(const std::shared_ptr<Call>& call);
  size_t size() const;

  // Ends stalled calls that hold memory, if memory is short.
  void reclaim_memory();

  // Admits no more calls, and waits for the open ones. Ends those that remain at the deadline, and returns how many.
  size_t drain(std::chrono::steady_clock::duration grace);

 private:
  Context& context_;
  const std::chrono::milliseconds patience_;

  mutable std::mutex mutex_;  // guards all below
  std::condition_variable emptied_;
  std::unordered_set<std::shared_ptr<Call>> calls_;
  bool draining_ = false;
};

}  // namespace hopsum::server
