#include "hopsum/engine.h"

#include <algorithm>

#include "core/batch_plan.h"
#include "engine/batch_submit.h"
#include "engine/message.h"
#include "engine/scheduler.h"

namespace hopsum {
namespace {

// Below this, waking another core costs about what it saves.
constexpr size_t kMinSharedSize = size_t{3} << 20;

// Messages that lie apart, read as if they lay one after another.
class ScatteredSource : public Source {
 public:
  explicit ScatteredSource(std::span<const ByteView> messages) : messages_(messages), ends_(messages.size()) {
    uint64_t end = 0;
    for (size_t index = 0; index < messages.size(); ++index) {
      adjacent_ = adjacent_ && messages[index].data() == messages[0].data() + end;
      ends_[index] = end += messages[index].size();
    }
  }

  uint64_t size() const { return ends_.back(); }
  const uint8_t* memory() const override { return adjacent_ ? messages_[0].data() : nullptr; }

  // A slice is always whole messages.
  void read(uint64_t offset, MutableBytes into) const override {
    size_t index = std::ranges::upper_bound(ends_, offset) - ends_.begin();
    for (auto next = into.begin(); next != into.end(); ++index) next = std::ranges::copy(messages_[index], next).out;
  }

 private:
  std::span<const ByteView> messages_;
  std::vector<uint64_t> ends_;
  bool adjacent_ = true;
};

}  // namespace

Engine::Engine(const EngineOptions& options) : executor_(std::make_unique<Scheduler>(options)) {}
Engine::Engine(std::unique_ptr<Executor> executor) : executor_(std::move(executor)) {}
Engine::~Engine() = default;

Result Engine::hash(ByteView message, const Parameters& parameters) {
  if (const CpuKernel* kernel = executor_->local_kernel(); kernel != nullptr && message.size() < kMinSharedSize) {
    Hasher hasher(parameters.algorithm, *kernel);
    hasher.finish_with(message, parameters.customization, parameters.domain);
    Result result{Bytes(parameters.length), message.size(), {{"cpu", message.size()}}};
    hasher.squeeze(result.digest);
    return result;
  }
  const std::unique_ptr<MessageSink> sink = executor_->open_message(parameters, message.size());
  sink->absorb(range_over(message));
  return sink->finish().result(parameters.length);
}

Result Engine::hash_file(const std::string& path, const Parameters& parameters) {
  return with_error_prefix(
      path, [&] { return hopsum::hash_file(File::open(path), *executor_, parameters).result(parameters.length); });
}

Result Engine::hash_batch(std::span<const ByteView> messages, const Parameters& parameters) {
  parameters.validate();
  const auto shared_parameters = std::make_shared<const Parameters>(parameters);
  const auto goes_alone = [&](ByteView message) {
    return message.size() > kMaxBatchItemSize || !suits_batches(parameters);
  };
  Result result;
  const auto append = [&](Bytes digests, uint64_t size, const Usage& usage) {
    if (result.digest.empty()) {
      result.digest = std::move(digests);
    } else {
      result.digest.insert(result.digest.end(), digests.begin(), digests.end());
    }
    result.size += size;
    add_usage(result.usage, usage);
  };

  while (!messages.empty()) {
    const auto run = messages.first(std::ranges::find_if(messages, goes_alone) - messages.begin());
    if (run.empty()) {
      Result alone = hash(messages[0], parameters);
      append(std::move(alone.digest), alone.size, alone.usage);
      messages = messages.subspan(1);
      continue;
    }
    const auto source = std::make_shared<ScatteredSource>(run);
    std::vector<uint32_t> lengths(run.size());
    std::ranges::transform(run, lengths.begin(), &ByteView::size);
    SliceResult batch;
    std::atomic<bool> done = false;
    submit_batch(*executor_, std::make_shared<Job>(), shared_parameters, {source, 0, source->size()}, lengths,
                 [&](SliceResult finished) {
                   batch = std::move(finished);
                   done = true;
                 });
    executor_->work_until([&] { return done.load(); });
    if (batch.error) std::rethrow_exception(batch.error);
    append(std::move(batch.output), source->size(), batch.usage);
    messages = messages.subspan(run.size());
  }
  return result;
}

}  // namespace hopsum
