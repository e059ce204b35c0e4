#include "engine/pipeline.h"

#include <algorithm>
#include <utility>

namespace hopsum {
namespace {

// Long work is done in steps of about a tenth of a millisecond, and yields its thread after a turn.
constexpr uint64_t kBytesPerStep = uint64_t{256} << 10;
constexpr uint64_t kZeroLeavesPerStep = 8192;
constexpr std::chrono::microseconds kTurn{500};

}  // namespace

Pipeline::Pipeline(Executor& executor, const Algorithm& algorithm, std::shared_ptr<TreeConsumer> consumer, Done done,
                   uint64_t position)
    : executor_(executor),
      parameters_(std::make_shared<const Parameters>(Parameters{algorithm})),
      consumer_(std::move(consumer)),
      done_(std::move(done)),
      position_(position) {}

void Pipeline::cancel() {
  job_->cancelled = true;
  close();
}

void Pipeline::enqueue(Input input) {
  {
    const std::lock_guard lock(mutex_);
    inputs_.push_back(std::move(input));
  }
  if (claim()) executor_.post([self = shared_from_this()] { self->run(); });
}

// True if the caller must run; otherwise whoever is running will look again.
bool Pipeline::claim() {
  const std::lock_guard lock(mutex_);
  dirty_ = running_;
  return !std::exchange(running_, true);
}

void Pipeline::run() {
  const auto turn_ends = std::chrono::steady_clock::now() + kTurn;
  while (std::chrono::steady_clock::now() < turn_ends) {
    if (advance()) continue;
    const std::lock_guard lock(mutex_);
    if (!std::exchange(dirty_, false)) {
      running_ = false;
      return;
    }
  }
  executor_.post([self = shared_from_this()] { self->run(); });
}

bool Pipeline::advance() {
  if (!error_ && job_->cancelled) error_ = cancellation();
  if (error_ || ended_) return wind_down();
  try {
    const bool issued = issue();
    return fold() || issued;
  } catch (...) {
    error_ = std::current_exception();
    job_->cancelled = true;
    return true;
  }
}

// Turns input into steps, until the window is full.
bool Pipeline::issue() {
  bool issued = false;
  while (true) {
    // A source that is read in order is read here, into memory, one slice a turn.
    const bool reads_here = current_.size > 0 && current_.source->prefers_order();
    if (steps_.size() >= std::min<size_t>(executor_.window(), reads_here ? 32 : SIZE_MAX)) return issued;
    if (current_.size > 0) {
      cut(current_);
      if (reads_here) return true;
    } else {
      std::unique_lock lock(mutex_);
      if (inputs_.empty()) return issued;
      Input input = std::move(inputs_.front());
      inputs_.pop_front();
      lock.unlock();
      if (auto* range = std::get_if<Range>(&input)) {
        if (range->size > 0) current_ = std::move(*range);
        extent_ = {false, 0};
      } else {
        if (auto* cvs = std::get_if<Bytes>(&input))
          position_ += cvs->size() / parameters_->algorithm.cv_size * kChunkSize;
        if (std::holds_alternative<End>(input)) steps_.emplace_back(range_owning(std::exchange(partial_leaf_, {})));
        std::visit([&](auto& step) { steps_.emplace_back(std::move(step)); }, input);
      }
    }
    issued = true;
  }
}

// Takes the next step's worth off the front of `range`.
void Pipeline::cut(Range& range) {
  const auto take = [&](uint64_t count) {
    position_ += count;
    return range.take(count);
  };
  if (!parameters_->algorithm.is_tree()) {
    steps_.emplace_back(take(range.size));
    return;
  }
  if (position_ < kChunkSize) {
    steps_.emplace_back(take(std::min(range.size, kChunkSize - position_)));
    return;
  }

  // Less than a leaf is copied, so that a stalled sender pins none of its messages.
  const size_t carried = partial_leaf_.size();
  if (carried + range.size < kChunkSize) {
    partial_leaf_.resize(carried + range.size);
    take(range.size).read(&partial_leaf_[carried]);
    return;
  }

  if (extent_.end <= range.offset) extent_ = range.source->extent_at(range.offset);
  const uint64_t in_extent = std::min(range.size, extent_.end - range.offset);
  if (extent_.is_hole && carried == 0 && in_extent >= kChunkSize) {
    steps_.emplace_back(ZeroLeaves{take(in_extent / kChunkSize * kChunkSize).size / kChunkSize});
    return;
  }
  const uint64_t wanted = extent_.is_hole ? 1 : std::min<uint64_t>(carried + in_extent, range.source->slice_size());
  const uint64_t leaves = std::min((wanted + kChunkSize - 1) / kChunkSize, (carried + range.size) / kChunkSize);
  Range taken = take(leaves * kChunkSize - carried);
  if (taken.source->prefers_order()) taken = load(taken);
  submit(carried == 0 ? std::move(taken)
                      : join_ranges(range_owning(std::exchange(partial_leaf_, {})), std::move(taken)));
}

void Pipeline::submit(Range leaves) {
  auto pending = std::make_shared<Pending>();
  executor_.submit({job_, parameters_, std::move(leaves), {}, [self = shared_from_this(), pending](SliceResult result) {
                      pending->result = std::move(result);
                      pending->ready = true;
                      if (self->claim()) self->run();
                    }});
  steps_.emplace_back(std::move(pending));
}

// Hands the oldest step, or part of it, to the consumer.
bool Pipeline::fold() {
  if (steps_.empty()) return false;
  Step& step = steps_.front();
  const auto count = [&](const char* backend, uint64_t bytes) {
    if (bytes > 0) usage_[backend] += bytes;
    executor_.progress += bytes;
  };
  if (auto* pending = std::get_if<std::shared_ptr<Pending>>(&step)) {
    if (!(*pending)->ready) return false;
    const SliceResult& result = (*pending)->result;
    if (result.error) std::rethrow_exception(result.error);
    consumer_->on_chaining_values(result.output);
    add_usage(usage_, result.usage);
    executor_.progress += result.output.size() / parameters_->algorithm.cv_size * kChunkSize;
  } else if (auto* range = std::get_if<Range>(&step)) {
    thread_local Buffer scratch;
    const Range piece = range->take(std::min(range->size, kBytesPerStep));
    if (piece.size > 0) consumer_->on_bytes(piece.view(scratch));
    count("cpu", piece.size);
    if (range->size > 0) return true;
  } else if (auto* zeros = std::get_if<ZeroLeaves>(&step)) {
    const uint64_t leaves = std::min(zeros->count, kZeroLeavesPerStep);
    consumer_->on_zero_leaves(leaves);
    count("zeros", leaves * kChunkSize);
    zeros->count -= leaves;
    if (zeros->count > 0) return true;
  } else if (auto* cvs = std::get_if<Bytes>(&step)) {
    consumer_->on_chaining_values(*cvs);
    count("supplied", cvs->size() / parameters_->algorithm.cv_size * kChunkSize);
  } else if (auto* callback = std::get_if<Callback>(&step)) {
    (*callback)(usage_);
  } else {
    ended_ = true;
  }
  steps_.pop_front();
  return true;
}

// Drops what is left, waits for the slices under way, and reports.
bool Pipeline::wind_down() {
  std::deque<Input> unread;
  {
    const std::lock_guard lock(mutex_);
    unread.swap(inputs_);
  }
  unread.clear();
  current_ = {};
  std::erase_if(steps_, [](const Step& step) {
    const auto* pending = std::get_if<std::shared_ptr<Pending>>(&step);
    return pending == nullptr || (*pending)->ready;
  });
  if (steps_.empty() && done_) {
    consumer_.reset();
    std::exchange(done_, nullptr)(error_, std::move(usage_));
  }
  return false;
}

}  // namespace hopsum
