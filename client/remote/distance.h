#pragma once

#include <algorithm>
#include <chrono>
#include <functional>

#include "hopsum/source.h"

namespace hopsum::remote {

// How far away the daemons are, and so how much must be under way for a client never to wait for a round trip.
// Python's _distance.py has the same rules.
class Distance {
 public:
  using Seconds = std::chrono::duration<double>;

  Distance() = default;

  // A first call, or a busy moment, makes a daemon seem farther than it is. So while that costs little, `time_another`
  // is called for more round trips, and the shortest counts.
  static Distance measure(Seconds first, const std::function<Seconds()>& time_another) {
    Distance shortest(first);
    Seconds spent = first;
    for (int more = 0; more < 3 && spent < kTimeToMeasure && shortest.slices_in_transit() > 0; ++more) {
      const Seconds another = time_another();
      shortest = std::min(shortest, Distance(another));
      spent += another;
    }
    return shortest;
  }

  auto operator<=>(const Distance&) const = default;

  // Whether waiting for each answer would take longer than sending a slice does.
  bool is_far() const { return round_trip_ >= std::chrono::milliseconds(2); }

  // What a stream at full speed sends before its first answer comes.
  size_t slices_in_transit() const { return static_cast<size_t>(round_trip_.count() * kStreamRate / kSliceSize); }

  // How many connections it takes to carry those, since each has TCP's own window.
  unsigned connections() const { return slices_in_transit() * kSliceSize / kTcpWindow + 1; }

  // The extra batches of files that keep the daemons busy while answers and requests are in flight.
  size_t batches_in_transit() const { return std::min<size_t>(8, static_cast<size_t>(round_trip_ / kQuickestBatch)); }

 private:
  explicit Distance(Seconds round_trip) : round_trip_(std::min(round_trip, kLongestRoundTrip)) {}

  static constexpr double kStreamRate = 3e9;             // bytes a second
  static constexpr size_t kTcpWindow = size_t{4} << 20;  // Linux's default for the last of net.ipv4.tcp_wmem
  static constexpr Seconds kLongestRoundTrip{0.1}, kTimeToMeasure{0.015}, kQuickestBatch{0.003};

  Seconds round_trip_{};
};

}  // namespace hopsum::remote
