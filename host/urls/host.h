#pragma once

#include "urls/connection.h"

namespace hopsum::urls {

// The connections to one scheme, host and port. Thread-safe.
//
// It keeps idle ones open, and limits how many are busy. Throttling halves that limit, and each other reply adds one.
class Host {
 public:
  explicit Host(unsigned most_busy) : most_busy_(most_busy), limit_(most_busy) {}

  // Waits until one more connection may be busy. That lasts as long as the result does.
  std::shared_ptr<void> take_turn(const Waiting& waiting);

  // Null if there is none.
  std::shared_ptr<Connection> take_idle();
  void give_back(std::shared_ptr<Connection> connection);

  void note_reply(const Head& head);

 private:
  const unsigned most_busy_;
  std::mutex mutex_;  // guards all below
  std::condition_variable has_room_;
  unsigned limit_, busy_ = 0;
  std::vector<std::pair<std::shared_ptr<Connection>, std::chrono::steady_clock::time_point>> idle_;
};

}  // namespace hopsum::urls
