#include "engine/serial_lanes.h"

#include "core/serial.h"
#include "input/buffer.h"

namespace hopsum {
namespace {

// One step reads this much over all its lanes, so that it is hashed from the core's cache. A turn is this many steps at
// most, after which other tasks get the thread.
constexpr size_t kStepSize = size_t{512} << 10, kStepsInTurn = 8;

// Hashes until one of the pieces ends.
void advance_together(std::list<SerialLanes::Piece>& pieces) {
  const size_t room = kStepSize / pieces.size() / kPageSize * kPageSize;
  const size_t block_size = pieces.front().hasher->algorithm().rate;
  // The gaps spread the lanes over the cache's sets.
  const size_t stride = room + 256;
  thread_local const Buffer scratch(kStepSize + 2 * kPageSize);
  std::vector<Hasher*> hashers;
  for (const SerialLanes::Piece& piece : pieces) hashers.push_back(piece.hasher);
  std::vector<Range> parts(pieces.size());
  std::vector<ByteView> data(pieces.size());

  bool has_one_ended = false;
  for (size_t step = 0; step < kStepsInTurn && !has_one_ended; ++step) {
    for (size_t lane = 0; SerialLanes::Piece& piece : pieces) {
      // It ends on a block, since a partial one would be hashed alone.
      const Range& part = parts[lane] =
          piece.bytes.take(std::min(piece.bytes.size, room - (piece.hasher->size() + room) % block_size));
      data[lane] = part.piece_at(0);
      try {
        if (data[lane].size() < part.size) {
          data[lane] = scratch.bytes().subspan(lane * stride, part.size);
          part.read(scratch.data() + lane * stride);
        }
      } catch (...) {
        piece.job->fail(std::current_exception());
      }
      has_one_ended = has_one_ended || piece.bytes.size == 0 || piece.job->error();
      ++lane;
    }
    Hasher::absorb_side_by_side(hashers, data);
  }
}

}  // namespace

// If it throws, it has not taken the piece.
void SerialLanes::submit(Piece piece) {
  std::list<Piece> one;
  one.push_back(std::move(piece));
  Workers::Tasks turn{[this] { take_turn(); }};
  const std::lock_guard lock(mutex_);
  waiting_.splice(waiting_.end(), one);
  ++pieces_;
  if (posted_turns_ + running_turns_ >= threads_) return;
  ++posted_turns_;
  workers_.post_all(std::move(turn));
}

// With the lock held. It is false if there was no memory for that, and then the caller must take the turn itself.
bool SerialLanes::post_turns() try {
  for (; posted_turns_ + running_turns_ < threads_ && posted_turns_ < waiting_.size(); ++posted_turns_)
    workers_.post([this] { take_turn(); });
  return true;
} catch (const std::bad_alloc&) {
  ++posted_turns_;
  return false;
}

// Takes its share of the oldest pieces that are of one function. It is a share, since the reading takes a core too.
void SerialLanes::take_turn() {
  std::unique_lock lock(mutex_);
  --posted_turns_;
  if (waiting_.empty()) return;
  const Algorithm algorithm = waiting_.front().hasher->algorithm();
  const size_t share = std::min(lanes_of(kernel_, algorithm), (pieces_ + threads_ - 1) / threads_);
  std::list<Piece> taken;
  for (auto next = waiting_.begin(); next != waiting_.end() && taken.size() < share;) {
    if (const auto piece = next++; piece->hasher->algorithm() == algorithm) taken.splice(taken.end(), waiting_, piece);
  }
  ++running_turns_;
  lock.unlock();

  try {
    advance_together(taken);
  } catch (...) {
    for (const Piece& piece : taken) piece.job->fail(std::current_exception());
  }
  // An operation that hears of its piece submits the next one at once, so that is in time for the next turn.
  for (auto next = taken.begin(); next != taken.end();) {
    const auto piece = next++;
    if (piece->bytes.size > 0 && !piece->job->error()) continue;
    const std::function<void()> done = std::move(piece->done);
    taken.erase(piece);
    lock.lock();
    --pieces_;
    lock.unlock();
    done();
  }

  lock.lock();
  --running_turns_;
  waiting_.splice(waiting_.end(), taken);
  if (post_turns()) return;
  lock.unlock();
  take_turn();
}

}  // namespace hopsum
