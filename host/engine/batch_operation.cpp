// Hashes many messages at once. Short ones are packed into slices, and each long one is an operation of its own.
// A GPU hashes leaves faster than one final node can absorb them. So long messages on a GPU are grouped by length, and
// each group's final nodes run together on SIMD lanes.
#include <algorithm>

#include "core/batch_plan.h"
#include "core/gathered_tree.h"
#include "core/serial.h"
#include "engine/operation_state.h"
#include "engine/resident_runs.h"

namespace hopsum {
namespace {

// A longer message on a GPU counts as long: the leaf kernel hashes its leaves, and a core runs its final node.
constexpr uint64_t kMaxShortOnDevice = uint64_t{64} << 10;
constexpr size_t kMaxRunningOnDevice = 1024, kMaxRunningOnNetwork = 32;

struct Gatherer : Consumer {
  Gatherer(const Algorithm& algorithm, uint64_t size, uint8_t* digest) : tree(algorithm, size, digest) {}
  void on_bytes(ByteView bytes) override { tree.add_bytes(bytes); }
  void on_chaining_values(ByteView cvs) override { tree.add_chaining_values(cvs); }

  GatheredTree tree;
};

// Messages whose final nodes share a SIMD call.
struct SimdGroup {
  std::vector<std::shared_ptr<Gatherer>> members;
  std::atomic<size_t> missing = 0;
};

struct LongMessage {
  Range bytes;
  uint8_t* digest;
  std::shared_ptr<SimdGroup> group = {};
  std::shared_ptr<Gatherer> gatherer = {};
};

class BatchOperation : public OperationState {
 public:
  using OperationState::OperationState;

  void start(std::vector<MessageRun> runs, uint8_t* digests) {
    for (const MessageRun& run : runs) size_ += run.bytes.size;
    bytes_left_ = size_ + options_.bytes_to_follow;
    try {
      for (MessageRun& run : join_resident_runs(std::move(runs))) digests = split(std::move(run), digests);
      form_groups();
    } catch (...) {
      job_->fail(std::current_exception());
    }
    has_requested_all_ = true;
    runtime_.workers.post([self = self()] { self->finish_part({}); });
  }

 private:
  std::shared_ptr<BatchOperation> self() { return std::static_pointer_cast<BatchOperation>(shared_from_this()); }

  uint8_t* split(MessageRun run, uint8_t* digests) {
    const Parameters& parameters = *parameters_;
    const bool is_on_device = run.bytes.memory().is_on_device();
    const uint64_t longest = is_on_device ? kMaxShortOnDevice : longest_to_batch(parameters.algorithm);
    const bool has_batches = suits_batches(parameters) && (!is_on_device || parameters.algorithm.runs_on_gpus());
    const auto is_short = [&](uint64_t length) { return length <= longest && has_batches; };
    for (auto next = run.lengths.begin(); next != run.lengths.end();) {
      const auto first = next++;
      uint64_t size = *first, cost = size;
      for (; is_short(*first) && next != run.lengths.end() && is_short(*next); size += *next++) {
        cost += *next + batch_item_overhead(parameters);
        if (cost > kSliceSize * 5 / 4) break;
      }
      if (is_short(*first)) {
        submit(run.bytes.take(size), {first, next}, digests);
      } else {
        long_messages_.push_back({run.bytes.take(size), digests});
      }
      digests += (next - first) * parameters.length;
    }
    return digests;
  }

  void submit(Range packed, std::vector<uint32_t> lengths, uint8_t* digests) {
    const uint64_t size = packed.size;
    {
      const std::lock_guard lock(mutex_);
      ++unfinished_;
    }
    runtime_.runner().submit({.kind = Slice::Kind::kMessages,
                              .job = job_,
                              .parameters = parameters_,
                              .input = std::move(packed),
                              .lengths = std::move(lengths),
                              .bytes_after = bytes_left_ -= size,
                              .done = [this, self = self(), size, digests](const SliceResult& result) {
                                if (result.error) job_->fail(result.error);
                                std::ranges::copy(result.output, digests);
                                count_done(size);
                                finish_part(result.usage);
                              }});
  }

  // The longest messages go first, so that their final nodes run while the rest are still on the GPU. A message that is
  // over 1/lanes of the batch joins no group. Its own final node absorbs its leaves as they return.
  void form_groups() {
    std::ranges::stable_sort(long_messages_, std::greater{}, [](const LongMessage& each) { return each.bytes.size; });
    const size_t lanes = runtime_.options.kernel->wide.lanes;
    std::shared_ptr<SimdGroup> group;
    for (size_t index = 0; index < long_messages_.size(); ++index) {
      LongMessage& message = long_messages_[index];
      if (message.bytes.size > 0 && message.bytes.source->disk() == kNetworkDisk) max_running_ = kMaxRunningOnNetwork;
      if (!message.bytes.memory().is_on_device() || !parameters_->algorithm.is_tree()) continue;
      max_running_ = kMaxRunningOnDevice;
      if (message.bytes.size > std::min(size_ / lanes, GatheredTree::kMaxSize) || !suits_batches(*parameters_))
        continue;
      if (!group || group->members.size() == lanes) {
        if (!fills_half_of_the_lanes(index, lanes)) continue;
        group = std::make_shared<SimdGroup>();
      }
      message.group = group;
      message.gatherer = std::make_shared<Gatherer>(parameters_->algorithm, message.bytes.size, message.digest);
      group->members.push_back(message.gatherer);
      ++group->missing;
    }
    const std::lock_guard lock(mutex_);
    is_planned_ = true;
  }

  // Whether a group that starts with this message is worth forming. A group takes as long as its longest member.
  bool fills_half_of_the_lanes(size_t first, size_t lanes) const {
    uint64_t size = 0;
    for (size_t index = first; index < std::min(first + lanes, long_messages_.size()); ++index)
      size += long_messages_[index].bytes.size;
    return size >= long_messages_[first].bytes.size * lanes / 2;
  }

  // Call this with the lock held, so that the messages start in order.
  void start_long(LongMessage message) {
    const uint64_t size = message.bytes.size;
    Range bytes = std::move(message.bytes);
    OperationOptions options{message.group ? Product::kChainingValues : Product::kDigest, message.gatherer};
    options.bytes_to_follow = bytes_left_ -= size;
    options.on_done = [this, self = self(), message](const std::exception_ptr& error, const HashOutput& output) {
      try {
        if (!error) write_digest(message, output);
      } catch (...) {
        job_->fail(std::current_exception());
      }
      done_bytes_ += output.size;
      finish_part(output.usage);
    };
    OpenOperation operation = open_message(runtime_, *parameters_, std::move(options), size, job_);
    ++unfinished_;
    operation.append(std::move(bytes));
    operation.close();
  }

  void write_digest(const LongMessage& message, const HashOutput& output) {
    if (!message.group) return output.squeeze({message.digest, parameters_->length});
    if (--message.group->missing > 0) return;
    std::vector<GatheredTree> trees;
    for (const std::shared_ptr<Gatherer>& member : message.group->members) trees.push_back(std::move(member->tree));
    GatheredTree::finish_side_by_side(*runtime_.options.kernel, *parameters_, trees);
  }

  void finish_part(const Usage& usage) {
    std::unique_lock lock(mutex_);
    add_usage(usage_, usage);
    --unfinished_;
    try {
      for (; is_planned_ && !long_messages_.empty() && unfinished_ < max_running_ && !job_->error();
           long_messages_.pop_front())
        start_long(std::move(long_messages_.front()));
    } catch (...) {
      job_->fail(std::current_exception());
    }
    if (unfinished_ > 0) return;
    long_messages_.clear();
    lock.unlock();
    complete({size_, std::move(usage_)});
  }

  uint64_t size_ = 0;

  std::mutex mutex_;       // guards the two below, and the rest too once planning has ended
  size_t unfinished_ = 1;  // counts slices and long messages, plus one for start() itself
  Usage usage_;
  bool is_planned_ = false;
  std::deque<LongMessage> long_messages_;
  size_t max_running_ = runtime_.options.threads *
                        (parameters_->algorithm.is_tree()
                             ? 2
                             : std::max<size_t>(2, lanes_of(*runtime_.options.kernel, parameters_->algorithm)));
  uint64_t bytes_left_ = 0;
};

}  // namespace

Operation start_batch(Runtime& runtime, std::vector<MessageRun> messages, const Parameters& parameters,
                      MutableBytes digests, OperationOptions options) {
  const auto batch = std::make_shared<BatchOperation>(runtime, parameters, std::move(options), std::make_shared<Job>());
  batch->start(std::move(messages), digests.data());
  return Operation(batch);
}

}  // namespace hopsum
