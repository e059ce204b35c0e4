#pragma once

#include <cstddef>
#include <cstdint>

namespace hopsum {

// How a disk is read.
struct ReadPace {
  size_t size;     // of one read
  unsigned depth;  // reads at once
  bool operator==(const ReadPace&) const = default;
};

// Finds the pace at which a disk is fastest, by trying paces next to the best one so far. The caller does the timing.
//
// It starts with one read at a time, and keeps a deeper queue only if that is faster. So a disk that seeks is read in
// order, except during short trials, which become rarer.
class ReadTuner {
 public:
  ReadTuner(ReadPace first, ReadPace least, ReadPace most) : best_(first), pace_(first), least_(least), most_(most) {}

  ReadPace pace() const { return pace_; }

  // The bytes a second that the best pace delivers while it is reading; 0 until that is known.
  double rate() const { return best_rate_; }

  // Call this when a read ends. `seconds` is how long the disk has been busy since the previous read ended.
  void note_read(uint64_t bytes, double seconds);

 private:
  void conclude(double rate);
  void begin_trial();
  void change_to(ReadPace pace);

  ReadPace best_, pace_;
  const ReadPace least_, most_;
  double best_rate_ = 0;
  unsigned move_ = 0, failed_moves_ = 0;
  unsigned pause_left_ = 0, next_pause_ = 4;  // periods between rounds of trials

  // Of the period being measured.
  unsigned reads_to_skip_ = 0, reads_ = 0;
  double bytes_ = 0, seconds_ = 0;
};

}  // namespace hopsum
