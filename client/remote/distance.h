#pragma once

#include <algorithm>
#include <chrono>

#include "hopsum/source.h"

namespace hopsum::remote {

// How far away the daemons are, and so how much must be under way for a client never to wait for a round trip.
// Python's _distance.py has the same rules.
class Distance {
 public:
  using Seconds = std::chrono::duration<double>;

  // A busy daemon seems farther than it is, which only makes queues deeper than they need be.
  void note_round_trip(Seconds taken) { round_trip_ = std::max(round_trip_, std::min(taken, kLongestRoundTrip)); }

  // Whether waiting for each answer would take longer than sending a slice does.
  bool is_far() const { return round_trip_ >= std::chrono::milliseconds(2); }

  // What a stream at full speed sends before its first answer comes.
  size_t slices_in_transit() const { return static_cast<size_t>(round_trip_.count() * kStreamRate / kSliceSize); }

  // How many connections it takes to carry those, since each has TCP's own window.
  unsigned connections() const { return slices_in_transit() * kSliceSize / kTcpWindow + 1; }

  // How many more batches of files the daemons need, so that they have work while answers and requests travel.
  size_t batches_in_transit() const { return std::min<size_t>(8, static_cast<size_t>(round_trip_ / kQuickestBatch)); }

 private:
  static constexpr double kStreamRate = 3e9;             // bytes a second
  static constexpr size_t kTcpWindow = size_t{4} << 20;  // Linux's default for the last of net.ipv4.tcp_wmem
  static constexpr Seconds kLongestRoundTrip{0.1}, kQuickestBatch{0.003};

  Seconds round_trip_{};
};

}  // namespace hopsum::remote
