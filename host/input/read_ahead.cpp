#include "input/read_ahead.h"

#include <algorithm>

#include "hopsum/algorithm.h"
#include "input/buffer.h"

namespace hopsum {
namespace {

constexpr size_t kMaxPiecesAhead = 64;

// How many bytes one probe of the page cache covers. A probe can cost a seek, so the span doubles after each miss.
constexpr uint64_t kCachedSpan = uint64_t{8} << 20, kMaxUncachedSpan = uint64_t{256} << 20;

}  // namespace

void ReadAhead::push(Input input) {
  if (const auto* range = std::get_if<Range>(&input)) bytes_left_ += range->size;
  inputs_.push_back(std::move(input));
}

void ReadAhead::request(bool starving, const std::function<void()>& on_arrival) {
  while (!inputs_.empty() && ahead_.size() < kMaxPiecesAhead) {
    auto* range = std::get_if<Range>(&inputs_.front());
    const auto* stream = std::get_if<Stream>(&inputs_.front());
    if (range != nullptr && range->size > 0) {
      if (!request_range(*range, starving, on_arrival)) return;
    } else if (stream != nullptr && (!flags_->stream_ended || fetches_ > 0)) {
      if (flags_->stream_ended || !request_stream(*stream, starving, on_arrival)) return;
    } else {
      if (auto* marker = std::get_if<Marker>(&inputs_.front())) ahead_.push_back({.marker = std::move(*marker)});
      inputs_.pop_front();
      current_ = {};
      flags_->stream_ended = false;
    }
  }
}

// Every piece but the last is whole chunks, so that no leaf has to be put together from two.
bool ReadAhead::request_range(Range& range, bool starving, const std::function<void()>& on_arrival) {
  const Source& source = *range.source;
  if (range.memory().data != nullptr) {
    ahead_.push_back({{range.take(range.size)}});
    return true;
  }
  if (current_.extent.end <= range.offset) current_.extent = source.extent_at(range.offset);
  const uint64_t in_extent = std::min(range.size, current_.extent.end - range.offset);
  if (current_.extent.is_hole && (in_extent >= kChunkSize || in_extent == range.size)) {
    const uint64_t size = in_extent == range.size ? in_extent : in_extent / kChunkSize * kChunkSize;
    ahead_.push_back({{range_of_zeros(range.take(size).size), true}});
    return true;
  }
  // If a hole ends inside a chunk, the whole chunk is read as data.
  if (current_.extent.is_hole) current_.extent = {false, source.extent_at(current_.extent.end).end};
  const uint64_t data =
      std::min(range.size, round_up(std::min(range.size, current_.extent.end - range.offset), kChunkSize));

  if (range.offset >= current_.uncached_until) {
    const uint64_t span = std::min(data, std::max(kCachedSpan, source.slice_size()));
    if (source.is_cached(range.offset, span)) {
      current_.uncached_run = 0;
      ahead_.push_back({{range.take(span)}});
      return true;
    }
    current_.uncached_run = std::clamp(2 * current_.uncached_run, span, kMaxUncachedSpan);
    current_.uncached_until = range.offset + current_.uncached_run;
  }
  if (!current_.queue) current_.queue = queue_for(source);
  const size_t size = std::min<uint64_t>({data, size_to_fetch(starving), source.longest_read()});
  if (size == 0) return false;
  fetch(
      size, size,
      [part = range.take(size)](MutableBytes room) { return part.source->read_uncached(part.offset, part.size, room); },
      on_arrival);
  return true;
}

bool ReadAhead::request_stream(const Stream& stream, bool starving, const std::function<void()>& on_arrival) {
  constexpr ReadPace kInOrder{kSliceSize, 1};
  if (!current_.queue) current_.queue = std::make_shared<Readers::Queue>(ReadTuner(kInOrder, kInOrder, kInOrder));
  const size_t size = size_to_fetch(starving);
  if (size == 0) return false;
  const auto read = [stream, size, flags = flags_](MutableBytes room) {
    // Do not read after the end, since a terminal would then wait for more input.
    const size_t count = flags->stream_ended ? 0 : stream->read_next(room.first(size), &flags->stopped);
    if (count < size) flags->stream_ended = true;
    return room.first(count);
  };
  fetch(0, size, read, on_arrival);
  return true;
}

// Each message from a remote mount has a queue of its own, so a file that stalls holds up no other.
std::shared_ptr<Readers::Queue> ReadAhead::queue_for(const Source& source) {
  if (const uint64_t disk = source.disk(); disk != kRemoteDisk) return readers_.queue_of(disk);
  if (!remote_queue_)
    remote_queue_ =
        std::make_shared<Readers::Queue>(ReadTuner({4 * kSliceSize, 1}, {kSliceSize, 1}, {16 * kSliceSize, 1}));
  return remote_queue_;
}

// The size of the next read, or 0 if enough are pending. That is the queue's depth and two more: one read that waits to
// start, and one that waits to be taken.
size_t ReadAhead::size_to_fetch(bool starving) {
  const Readers::Delivery delivery = readers_.delivery(*current_.queue);
  current_.supply_rate = delivery.rate > 0 ? delivery.rate : 1;
  if (fetches_ >= delivery.pace.depth + 2) return 0;
  if (readers_.buffers().has_room(delivery.pace.size)) return delivery.pace.size;
  return starving && ahead_.empty() ? kSliceSize : 0;
}

void ReadAhead::fetch(uint64_t known_size, size_t room, std::function<ByteView(MutableBytes)> read,
                      const std::function<void()>& on_arrival) {
  const auto fetch = std::make_shared<Fetch>();
  fetch->buffer = readers_.buffers().lend(room);
  ahead_.push_back({{{nullptr, 0, known_size}, false, current_.supply_rate}, fetch});
  ++fetches_;
  const auto work = [fetch, flags = flags_, read = std::move(read)]() -> uint64_t {
    try {
      if (!flags->stopped) fetch->bytes = read(*fetch->buffer);
    } catch (...) {
      fetch->error = std::current_exception();
    }
    return fetch->bytes.size();
  };
  readers_.post(current_.queue, {work, [fetch, on_arrival] {
                                   fetch->has_arrived = true;
                                   on_arrival();
                                 }});
}

std::optional<ReadAhead::Piece> ReadAhead::take() {
  if (ahead_.empty() || (ahead_.front().fetch && !ahead_.front().fetch->has_arrived)) return std::nullopt;
  Ahead next = std::move(ahead_.front());
  ahead_.pop_front();
  bytes_left_ -= next.piece.range.size;
  if (next.marker) next.marker();
  if (next.fetch) {
    --fetches_;
    if (next.fetch->error) std::rethrow_exception(next.fetch->error);
    next.piece.range = range_over(next.fetch->bytes, std::move(next.fetch->buffer));
  }
  return std::move(next.piece);
}

bool ReadAhead::stop() {
  flags_->stopped = true;
  inputs_.clear();
  std::erase_if(ahead_, [](const Ahead& each) { return !each.fetch || each.fetch->has_arrived; });
  return ahead_.empty();
}

}  // namespace hopsum
