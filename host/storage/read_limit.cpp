#include "storage/read_limit.h"

#include <algorithm>
#include <cstring>

#include "engine/slice.h"
#include "hopsum/job.h"

namespace hopsum {
namespace {

// Time that was lost, such as to a slow open, is made up for by at most this much. It is 4% of five seconds.
constexpr std::chrono::milliseconds kMostToMakeUp{200};

constexpr std::chrono::milliseconds kLongestNap{50};

class LimitedSource : public Source {
 public:
  LimitedSource(std::shared_ptr<Source> source, std::shared_ptr<ReadLimit> limit)
      : source_(std::move(source)), limit_(std::move(limit)) {}

  void read(uint64_t offset, MutableBytes into) const override {
    for (size_t done = 0, count = 0; done < into.size(); done += count) {
      count = wait_for_step_of(into.size() - done);
      source_->read(offset + done, into.subspan(done, count));
    }
  }

  size_t read_next(MutableBytes into, const std::atomic<bool>* stop) override {
    // Its own reading in order would fetch ahead of its turn.
    if (source_->disk() == kNetworkDisk && size()) {
      into = into.first(std::min<uint64_t>(into.size(), *size() - position_));
      read(position_, into);
      position_ += into.size();
      return into.size();
    }
    for (size_t done = 0; done < into.size();) {
      const size_t wanted = wait_for_step_of(into.size() - done);
      const size_t count = source_->read_next(into.subspan(done, wanted), stop);
      done += count;
      if (count < wanted) return done;
    }
    return into.size();
  }

  ByteView read_uncached(uint64_t offset, size_t size, MutableBytes room) const override {
    for (size_t done = 0, count = 0; done < size; done += count) {
      count = wait_for_step_of(size - done);
      const MutableBytes rest = room.subspan(done);
      if (source_->is_cached(offset + done, count)) {
        source_->read(offset + done, rest.first(count));
      } else if (const ByteView bytes = source_->read_uncached(offset + done, count, rest);
                 bytes.data() != rest.data()) {
        std::memmove(rest.data(), bytes.data(), count);
      }
    }
    return room.first(size);
  }

  // A reader does the waiting, and not in the disk's own queue, where it would hold up other work.
  bool is_cached(uint64_t /*offset*/, uint64_t /*size*/) const override { return false; }
  uint64_t disk() const override { return source_->disk() == kNetworkDisk ? kNetworkDisk : kRemoteDisk; }
  uint64_t longest_read() const override { return limit_->step(); }

  std::optional<uint64_t> size() const override { return source_->size(); }
  Extent extent_at(uint64_t offset) const override { return source_->extent_at(offset); }
  void check_unchanged() const override { source_->check_unchanged(); }
  Location location() const override { return source_->location(); }

 private:
  size_t wait_for_step_of(size_t size) const {
    size = std::min<uint64_t>(size, limit_->step());
    limit_->wait_for(size);
    return size;
  }

  const std::shared_ptr<Source> source_;
  const std::shared_ptr<ReadLimit> limit_;
  uint64_t position_ = 0;  // of `read_next` on the network
};

}  // namespace

ReadLimit::ReadLimit(Engine& engine, uint64_t bytes_per_second)
    : engine_(engine),
      rate_(bytes_per_second),
      step_(std::max<uint64_t>(bytes_per_second / 20 / kChunkSize, 1) * kChunkSize) {
  if (rate_ < kMinRate) throw RequestError("the rate is in bytes a second, and must be at least 64 KiB");
}

ReadLimit::Clock::time_point ReadLimit::reserve(uint64_t bytes, Clock::time_point now) {
  reserved_bytes_ += bytes;
  const std::chrono::duration<double> cost(static_cast<double>(bytes) / static_cast<double>(rate_));
  const std::lock_guard lock(mutex_);
  last_turn_ =
      std::max(last_turn_.value_or(now), now - kMostToMakeUp) + std::chrono::duration_cast<Clock::duration>(cost);
  return *last_turn_;
}

void ReadLimit::wait_for(uint64_t bytes) {
  const Clock::time_point turn = reserve(bytes, Clock::now());
  for (Clock::time_point now = Clock::now(); now < turn; now = Clock::now()) {
    engine_.check_not_cancelled();
    if (has_ended_) std::rethrow_exception(cancellation());
    engine_.sleep_until(std::min(turn, now + kLongestNap));
  }
}

std::shared_ptr<Source> limited(std::shared_ptr<Source> source, const std::shared_ptr<ReadLimit>& limit) {
  return limit ? std::make_shared<LimitedSource>(std::move(source), limit) : std::move(source);
}

// A range never calls `read_next`, which is the one method that is not const.
Range limited(Range range, const std::shared_ptr<ReadLimit>& limit) {
  range.source = limited(std::const_pointer_cast<Source>(range.source), limit);
  return range;
}

}  // namespace hopsum
