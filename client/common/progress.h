#pragma once

#include <thread>

#include "common/console.h"
#include "hopsum/session.h"

namespace hopsum::cli {

// Shows how far a session's job has got, once it has lasted a second: as a bar if standard error is a terminal, and
// otherwise as a line every few seconds. By default it shows only the bar.
class ProgressDisplay {
 public:
  ProgressDisplay(Console& console, Session& session, std::optional<bool> is_wanted);

 private:
  void run(const std::stop_token& stop);

  Console& console_;
  Session& session_;
  bool draws_bar_ = false;
  std::jthread thread_;
};

}  // namespace hopsum::cli
