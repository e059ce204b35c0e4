#include "engine/message.h"

#include <algorithm>

namespace hopsum {
namespace {

class PipelineSink : public MessageSink {
 public:
  PipelineSink(Executor& executor, const Parameters& parameters)
      : parameters_(parameters),
        node_(std::make_shared<HasherConsumer>(parameters.algorithm)),
        pipeline_(executor, parameters.algorithm, node_) {}

  void absorb(Range range) override { pipeline_.push(std::move(range)); }
  HashOutput finish() override { return node_->finish(parameters_, pipeline_.finish()); }

 private:
  Parameters parameters_;
  std::shared_ptr<HasherConsumer> node_;
  BlockingPipeline pipeline_;
};

}  // namespace

std::unique_ptr<MessageSink> Executor::open_message(const Parameters& parameters, std::optional<uint64_t> /*size*/) {
  parameters.validate();
  return std::make_unique<PipelineSink>(*this, parameters);
}

HashOutput HashOutput::of(Bytes output, uint64_t size, Usage usage) {
  return {size, std::move(usage), [output = std::move(output), drawn = size_t{0}](MutableBytes into) mutable {
            if (into.size() > output.size() - drawn)
              throw std::logic_error("squeezed past the length that was asked for");
            std::copy_n(output.begin() + drawn, into.size(), into.begin());
            drawn += into.size();
          }};
}

HashOutput HasherConsumer::finish(const Parameters& parameters, Usage usage) {
  hasher.finish(parameters.customization, parameters.domain);
  const uint64_t size = hasher.size();
  return {size, std::move(usage), [node = std::move(hasher)](MutableBytes output) mutable { node.squeeze(output); }};
}

BlockingPipeline::BlockingPipeline(Executor& executor, const Algorithm& algorithm,
                                   std::shared_ptr<TreeConsumer> consumer, uint64_t position)
    : executor_(executor) {
  const auto done = [outcome = outcome_](std::exception_ptr error, Usage usage) {
    outcome->error = std::move(error);
    outcome->usage = std::move(usage);
    outcome->done = true;
  };
  pipeline_ = std::make_shared<Pipeline>(executor, algorithm, std::move(consumer), done, position);
}

BlockingPipeline::~BlockingPipeline() {
  if (outcome_->done) return;
  pipeline_->cancel();
  executor_.work_until([&] { return outcome_->done.load(); });
}

void BlockingPipeline::push(Range range) {
  rethrow();
  pipeline_->push(std::move(range));
}

Usage BlockingPipeline::finish() {
  pipeline_->close();
  executor_.work_until([&] { return outcome_->done.load(); });
  rethrow();
  return std::move(outcome_->usage);
}

void BlockingPipeline::rethrow() const {
  if (outcome_->done && outcome_->error) std::rethrow_exception(outcome_->error);
}

uint64_t pour(File& file, Executor& executor, const std::function<void(Range)>& absorb) {
  struct Recycled {
    Buffer buffer{kSliceSize};
    std::atomic<bool> lent = false;
  };
  std::vector<std::shared_ptr<Recycled>> pool;
  const size_t limit = std::min<size_t>(executor.window(), 32);
  const auto find_free = [&] { return std::ranges::find_if(pool, [](const auto& each) { return !each->lent; }); };
  for (uint64_t total = 0;;) {
    if (find_free() == pool.end() && pool.size() < limit) pool.push_back(std::make_shared<Recycled>());
    executor.work_until([&] { return find_free() != pool.end(); });
    const std::shared_ptr<Recycled> recycled = *find_free();
    const size_t size = file.read_next(recycled->buffer.bytes());
    recycled->lent = true;
    absorb(range_over(recycled->buffer.bytes().first(size),
                      std::shared_ptr<void>(nullptr, [recycled](void*) { recycled->lent = false; })));
    total += size;
    if (size < kSliceSize) return total;
  }
}

HashOutput hash_file(const std::shared_ptr<File>& file, std::optional<uint64_t> size, Executor& executor,
                     MessageSink& sink) {
  if (size) {
    sink.absorb({file, 0, *size});
  } else {
    pour(*file, executor, [&](Range range) { sink.absorb(std::move(range)); });
  }
  HashOutput digest = sink.finish();
  file->check_unchanged();
  if (size) file->seek_to_end();
  return digest;
}

HashOutput hash_file(const std::shared_ptr<File>& file, Executor& executor, const Parameters& parameters,
                     Caching caching) {
  const std::optional<uint64_t> size = file->prepare_ranges(caching);
  return hash_file(file, size, executor, *executor.open_message(parameters, size));
}

}  // namespace hopsum
