// Cuts one message into slices, keeps a window of them under way, and folds their results in order.
#include <algorithm>
#include <utility>
#include <variant>

#include "engine/operation_state.h"
#include "input/buffer.h"
#include "input/read_ahead.h"

namespace hopsum {
namespace {

// Long work is done in steps of about a tenth of a millisecond. After kTurn, it yields its thread to other tasks.
constexpr uint64_t kBytesPerStep = uint64_t{256} << 10;
constexpr uint64_t kZeroLeavesPerStep = 8192;
constexpr std::chrono::microseconds kTurn{500};

// The pieces in which a message with no tree goes to the serial lanes. Less is not worth the wait.
constexpr uint64_t kMinLaneSize = uint64_t{16} << 10, kMaxLaneSize = uint64_t{8} << 20;

// Slices of a message on a GPU that are under way at once: enough for several launches.
constexpr size_t kResidentWindow = 32;

class LocalNode : public FinalNode {
 public:
  explicit LocalNode(Hasher hasher) : hasher_(std::move(hasher)) {}

  void on_bytes(ByteView bytes) override { hasher_.absorb(bytes); }
  void on_chaining_values(ByteView cvs) override { hasher_.absorb_chaining_values(cvs); }
  void on_zero_leaves(uint64_t count) override { hasher_.absorb_zeros(count * kChunkSize); }

  Hasher& hasher() { return hasher_; }

  HashOutput finish(const Parameters& parameters, Usage usage) override {
    hasher_.finish(parameters.customization, parameters.domain);
    return HashOutput::of(std::move(hasher_), std::move(usage));
  }

 private:
  Hasher hasher_;
};

// Any thread may call `enqueue`. The rest of the state is used only by run(), which runs on one thread at a time.
class MessageOperation : public OperationState {
 public:
  MessageOperation(Runtime& runtime, const Parameters& parameters, OperationOptions options,
                   std::optional<uint64_t> size, std::shared_ptr<Job> job)
      : OperationState(runtime, parameters, std::move(options), std::move(job)) {
    if (options_.product != Product::kDigest) return;
    if (!options_.consumer && !options_.absorbed)
      node_ = runtime.runner().take_whole(parameters, size ? std::optional(*size + options_.bytes_to_follow) : size);
    has_leaves_ = has_leaves_ && !node_;
    if (!node_) {
      auto local = std::make_unique<LocalNode>(
          options_.absorbed.value_or(Hasher(parameters.algorithm, *runtime.options.kernel)));
      if (!has_leaves_ && !options_.consumer) lane_hasher_ = &local->hasher();
      node_ = std::move(local);
    }
    position_ = options_.absorbed ? options_.absorbed->size() : 0;
    if (position_ > 0) usage_["supplied"] = position_;
  }

  void enqueue(ReadAhead::Input input, bool is_last = false) {
    {
      const std::lock_guard lock(mutex_);
      if (!is_closed_) inputs_.push_back(std::move(input));
      is_closed_ = is_closed_ || is_last;
    }
    wake();
  }

  void then(std::function<void(Usage&)> callback) {
    enqueue([this, callback = std::move(callback)] { steps_.emplace_back(callback); });
  }

  void supply(Bytes cvs) {
    enqueue([this, cvs = std::move(cvs)]() mutable {
      if (!has_leaves_ || position_ == 0 || position_ % kChunkSize != 0 ||
          cvs.size() % parameters_->algorithm.cv_size != 0)
        throw Error(ErrorKind::kInvalidArgument, "chaining values must be whole, and start on a leaf of a tree");
      const uint64_t size = leaves_in(cvs) * kChunkSize;
      position_ += size;
      if (size > 0)
        steps_.emplace_back(std::make_shared<Pending>(true, SliceResult{std::move(cvs), {{"supplied", size}}}, true));
    });
  }

  void close(std::optional<Bytes> customization) {
    const auto finish = [this, customization = std::move(customization)](Usage& usage) {
      Parameters parameters = *parameters_;
      if (customization) parameters.customization = *customization;
      output_ = node_ ? node_->finish(parameters, std::move(usage)) : HashOutput{done_bytes_, std::move(usage)};
    };
    enqueue(
        [this, finish] {
          flush_partial_leaf();
          steps_.emplace_back(finish);
        },
        true);
  }

 private:
  struct ZeroLeaves {
    uint64_t count;
  };
  struct Pending {
    bool is_leaves = true;
    SliceResult result = {};
    std::atomic<bool> is_ready = false;
    uint64_t absorbed = 0;  // by the serial lanes, and then there is no result
  };
  using Step = std::variant<Range, ZeroLeaves, std::shared_ptr<Pending>, std::function<void(Usage&)>>;

  std::shared_ptr<MessageOperation> self() { return std::static_pointer_cast<MessageOperation>(shared_from_this()); }
  uint64_t leaves_in(ByteView cvs) const { return cvs.size() / parameters_->algorithm.cv_size; }

  void on_cancelled() override { wake(); }

  void wake() {
    if (claim()) runtime_.workers.post([self = self()] { self->run(); });
  }

  // True if the caller must now call run(). Otherwise run() is already running, and will check for new work again.
  bool claim() {
    const std::lock_guard lock(mutex_);
    was_woken_ = is_running_;
    return !std::exchange(is_running_, true);
  }

  void run() {
    const auto turn_ends = std::chrono::steady_clock::now() + kTurn;
    while (std::chrono::steady_clock::now() < turn_ends) {
      if (advance()) continue;
      const std::lock_guard lock(mutex_);
      is_running_ = std::exchange(was_woken_, false);
      if (!is_running_) return;
    }
    runtime_.workers.post([self = self()] { self->run(); });
  }

  bool advance() {
    if (output_ || job_->error()) return wind_down();
    try {
      const bool issued = issue(), folded = fold();
      if ((issued || folded) && options_.on_progress) options_.on_progress({done_bytes_, has_requested_all_});
      return issued || folded;
    } catch (...) {
      job_->fail(std::current_exception());
      return true;
    }
  }

  // Turns input into steps, until the window is full.
  bool issue() {
    std::unique_lock lock(mutex_);
    for (; !inputs_.empty(); inputs_.pop_front()) reads_.push(std::move(inputs_.front()));
    const bool is_closed = is_closed_;
    lock.unlock();
    const std::function<void()> on_arrival = [self = self()] { self->wake(); };
    for (bool issued = false;; issued = true) {
      reads_.request(steps_.empty() && piece_.range.size == 0, on_arrival);
      if (is_closed && reads_.has_requested_all() && !has_requested_all_.exchange(true)) return true;
      if (steps_.size() >= window()) return issued;
      if (piece_.range.size > 0) {
        cut(piece_.range);
      } else if (std::optional<ReadAhead::Piece> next = reads_.take()) {
        piece_ = next->range.size > 0 ? std::move(*next) : ReadAhead::Piece();
      } else {
        return issued;
      }
    }
  }

  size_t window() const {
    if (piece_.range.memory().is_on_device()) return kResidentWindow;
    return has_leaves_ ? runtime_.runner().window() : 2;
  }

  // Takes the next step's worth off the front of `range`.
  void cut(Range& range) {
    const auto take = [&](uint64_t count) {
      position_ += count;
      return range.take(count);
    };
    const bool is_on_device = range.memory().is_on_device();
    if (is_on_device) flush_partial_leaf();
    const size_t carried = partial_leaf_.size();
    const uint64_t into_leaf = (position_ - carried) % kChunkSize;
    if (!has_leaves_ || position_ < kChunkSize || into_leaf > 0 || (is_on_device && range.size < kChunkSize)) {
      Range bytes = take(std::min(range.size, has_leaves_    ? kChunkSize - into_leaf
                                              : is_on_device ? kSliceSize
                                                             : range.size));
      is_on_device ? submit(Slice::Kind::kDownload, std::move(bytes))
                   : static_cast<void>(steps_.emplace_back(std::move(bytes)));
    } else if (carried + range.size < kChunkSize) {
      // Copy anything shorter than a leaf, so that a stalled sender's request buffers can be freed.
      partial_leaf_.resize(carried + range.size);
      take(range.size).read(&partial_leaf_[carried]);
    } else if (piece_.is_hole && carried == 0) {
      steps_.emplace_back(ZeroLeaves{take(range.size / kChunkSize * kChunkSize).size / kChunkSize});
    } else {
      const uint64_t wanted = piece_.is_hole ? kChunkSize : std::min(carried + range.size, range.source->slice_size());
      Range taken = take(wanted / kChunkSize * kChunkSize - carried);
      submit(Slice::Kind::kLeaves, carried == 0
                                       ? std::move(taken)
                                       : join_ranges(range_owning(std::exchange(partial_leaf_, {})), std::move(taken)));
    }
  }

  void flush_partial_leaf() {
    if (!partial_leaf_.empty()) steps_.emplace_back(range_owning(std::exchange(partial_leaf_, {})));
  }

  void submit(Slice::Kind kind, Range input) {
    auto pending = std::make_shared<Pending>(kind == Slice::Kind::kLeaves);
    runtime_.runner().submit({.kind = kind,
                              .job = job_,
                              .parameters = parameters_,
                              .input = std::move(input),
                              .bytes_after = piece_.range.size + reads_.bytes_left() + options_.bytes_to_follow,
                              .supply_rate = piece_.supply_rate,
                              .done = [self = self(), pending](SliceResult result) {
                                pending->result = std::move(result);
                                pending->is_ready = true;
                                if (self->claim()) self->run();
                              }});
    steps_.emplace_back(std::move(pending));
  }

  // Hands the oldest step, or part of it, to the consumer and the final node.
  bool fold() {
    if (steps_.empty()) return false;
    Step& step = steps_.front();
    if (auto* pending = std::get_if<std::shared_ptr<Pending>>(&step)) {
      if (!(*pending)->is_ready) return false;
      SliceResult& result = (*pending)->result;
      if (result.error) std::rethrow_exception(result.error);
      if ((*pending)->absorbed > 0) {
        if (job_->error()) return true;
        count_done((*pending)->absorbed);
        usage_["cpu"] += (*pending)->absorbed;
        steps_.pop_front();
        return true;
      }
      if (!(*pending)->is_leaves) {
        step = range_owning(std::move(result.output));
        return true;
      }
      deliver(&Consumer::on_chaining_values, ByteView(result.output), leaves_in(result.output) * kChunkSize);
      add_usage(usage_, result.usage);
    } else if (auto* range = std::get_if<Range>(&step)) {
      if (lane_hasher_ != nullptr && range->size >= kMinLaneSize) return absorb_in_lanes(*range);
      thread_local Buffer scratch;
      const Range piece = range->take(std::min(range->size, kBytesPerStep));
      deliver(&Consumer::on_bytes, scratch.view_of(piece), piece.size);
      usage_["cpu"] += piece.size;
      if (range->size > 0) return true;
    } else if (auto* zeros = std::get_if<ZeroLeaves>(&step)) {
      const uint64_t leaves = std::min(zeros->count, kZeroLeavesPerStep);
      deliver(&Consumer::on_zero_leaves, leaves, leaves * kChunkSize);
      usage_["zeros"] += leaves * kChunkSize;
      zeros->count -= leaves;
      if (zeros->count > 0) return true;
    } else {
      std::get<std::function<void(Usage&)>>(step)(usage_);
    }
    steps_.pop_front();
    return true;
  }

  // Puts a step before the oldest, which waits for the serial lanes to take the start of `range`.
  bool absorb_in_lanes(Range& range) {
    const auto pending = std::make_shared<Pending>(false);
    Range piece = range.take(std::min(range.size, kMaxLaneSize));
    pending->absorbed = piece.size;
    if (range.size == 0) steps_.pop_front();
    steps_.emplace_front(pending);
    try {
      runtime_.serial_lanes.submit({job_, lane_hasher_, std::move(piece), [self = self(), pending] {
                                      pending->is_ready = true;
                                      if (self->claim()) self->run();
                                    }});
    } catch (...) {
      steps_.pop_front();
      throw;
    }
    return true;
  }

  template <class Part>
  void deliver(void (Consumer::*method)(Part), Part part, uint64_t size) {
    if (options_.consumer) (*options_.consumer.*method)(part);
    if (node_) (*node_.*method)(part);
    count_done(size);
  }

  // Drops what is left, waits for the reads and slices under way, and reports.
  bool wind_down() {
    std::unique_lock lock(mutex_);
    is_closed_ = true;
    std::deque<ReadAhead::Input> unread = std::exchange(inputs_, {});
    lock.unlock();
    unread.clear();
    piece_ = {};
    std::erase_if(steps_, [](const Step& step) {
      const auto* pending = std::get_if<std::shared_ptr<Pending>>(&step);
      return pending == nullptr || (*pending)->is_ready;
    });
    if (!reads_.stop() || !steps_.empty() || std::exchange(has_reported_, true)) return false;
    node_.reset();
    complete(std::move(output_).value_or(HashOutput()));
    return false;
  }

  std::mutex mutex_;  // guards the four below
  std::deque<ReadAhead::Input> inputs_;
  bool is_closed_ = false, is_running_ = false, was_woken_ = false;

  std::unique_ptr<FinalNode> node_;
  Hasher* lane_hasher_ = nullptr;  // in `node_`, if the message may share the serial lanes
  bool has_leaves_ = parameters_->algorithm.is_tree() && options_.product != Product::kBytes;
  ReadAhead reads_{runtime_.readers};
  ReadAhead::Piece piece_;
  Bytes partial_leaf_;
  uint64_t position_ = options_.position;
  std::deque<Step> steps_;
  Usage usage_;
  std::optional<HashOutput> output_;
  bool has_reported_ = false;
};

MessageOperation& message_of(const std::shared_ptr<OperationState>& state) {
  return static_cast<MessageOperation&>(*state);
}

}  // namespace

OpenOperation open_message(Runtime& runtime, const Parameters& parameters, OperationOptions options,
                           std::optional<uint64_t> size, std::shared_ptr<Job> job) {
  if (options.product != Product::kBytes) parameters.validate();
  return OpenOperation(
      std::make_shared<MessageOperation>(runtime, parameters, std::move(options), size, std::move(job)));
}

void OpenOperation::append(Range range) { message_of(state_).enqueue(std::move(range)); }

void OpenOperation::append(std::shared_ptr<Source> source) {
  const std::optional<uint64_t> size = source->size();
  size ? append(Range{source, 0, *size}) : message_of(state_).enqueue(source);
  then([source = std::move(source)](Usage& /*usage*/) { source->check_unchanged(); });
}

void OpenOperation::append_chaining_values(Bytes cvs) { message_of(state_).supply(std::move(cvs)); }
void OpenOperation::then(std::function<void(Usage&)> callback) { message_of(state_).then(std::move(callback)); }
void OpenOperation::close(std::optional<Bytes> customization) { message_of(state_).close(std::move(customization)); }

}  // namespace hopsum
