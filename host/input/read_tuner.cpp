#include "input/read_tuner.h"

#include <algorithm>
#include <utility>

namespace hopsum {
namespace {

constexpr double kMinPeriod = 0.005;  // seconds
constexpr double kMinGain = 1.1;
constexpr unsigned kMoves = 4, kMaxPause = 256;

// Half of the buffer pool, so that the other half can be hashed meanwhile.
constexpr size_t kMaxBytesUnderWay = size_t{32} << 20;

// One of the kMoves paces next to `pace`. Doubling the depth may shrink the reads, to stay within kMaxBytesUnderWay.
ReadPace neighbour(ReadPace pace, unsigned move) {
  switch (move) {
    case 0:
      return {std::min(pace.size, kMaxBytesUnderWay / (2 * pace.depth)), 2 * pace.depth};
    case 1:
      return {4 * pace.size, pace.depth};
    case 2:
      return {pace.size, pace.depth / 2};
    default:
      return {pace.size / 4, pace.depth};
  }
}

}  // namespace

void ReadTuner::note_read(uint64_t bytes, double seconds) {
  if (reads_to_skip_ > 0) {
    --reads_to_skip_;
    return;
  }
  bytes_ += static_cast<double>(bytes);
  seconds_ += seconds;
  ++reads_;
  // Parallel reads end in bursts, so a period of measurement must be a multiple of the depth.
  if (reads_ < std::max(4U, 2 * pace_.depth) || reads_ % pace_.depth != 0 || seconds_ < kMinPeriod) return;
  reads_ = 0;
  conclude(std::exchange(bytes_, 0) / std::exchange(seconds_, 0));
}

void ReadTuner::conclude(double rate) {
  if (pace_ == best_) {
    best_rate_ = best_rate_ == 0 ? rate : (best_rate_ + rate) / 2;
    if (pause_left_ > 0) --pause_left_;
    if (pause_left_ == 0) begin_trial();
  } else if (rate > best_rate_ * (pace_.depth < best_.depth ? 1 : kMinGain)) {
    best_ = pace_;
    best_rate_ = rate;
    failed_moves_ = 0;
    begin_trial();
  } else {
    ++move_;
    ++failed_moves_;
    change_to(best_);
  }
}

void ReadTuner::begin_trial() {
  for (; failed_moves_ < kMoves; ++move_, ++failed_moves_) {
    const ReadPace next = neighbour(best_, move_ % kMoves);
    if (next.size >= least_.size && next.size <= most_.size && next.depth >= least_.depth &&
        next.depth <= most_.depth && next.size * next.depth <= kMaxBytesUnderWay) {
      change_to(next);
      return;
    }
  }
  move_ = failed_moves_ = 0;
  pause_left_ = std::exchange(next_pause_, std::min(2 * next_pause_, kMaxPause));
}

// The reads that are under way, or were asked for already, say nothing of the new pace.
void ReadTuner::change_to(ReadPace pace) {
  reads_to_skip_ = pace_.depth + (pace.size == pace_.size ? 0 : 2);
  pace_ = pace;
}

}  // namespace hopsum
