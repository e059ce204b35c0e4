#include "engine/batch_submit.h"

#include <algorithm>
#include <mutex>

#include "core/batch_plan.h"
#include "engine/offload.h"

namespace hopsum {
namespace {

struct Gathered {
  std::mutex mutex;
  SliceResult result;
  size_t missing = 0;  // messages
  std::function<void(SliceResult)> done;

  void add(size_t output_offset, size_t messages, const SliceResult& part) {
    std::unique_lock lock(mutex);
    if (!result.error) result.error = part.error;
    std::ranges::copy(part.output, result.output.begin() + output_offset);
    add_usage(result.usage, part.usage);
    missing -= messages;
    if (missing > 0) return;
    lock.unlock();
    done(std::move(result));
  }
};

}  // namespace

void submit_batch(Executor& executor, const std::shared_ptr<Job>& job,
                  const std::shared_ptr<const Parameters>& parameters, Range packed, std::span<const uint32_t> lengths,
                  std::function<void(SliceResult)> done) {
  if (lengths.empty()) {
    executor.post([done = std::move(done)] { done({}); });
    return;
  }
  const auto gathered = std::make_shared<Gathered>();
  gathered->result.output.resize(lengths.size() * parameters->length);
  gathered->missing = lengths.size();
  gathered->done = std::move(done);

  const size_t overhead = batch_item_overhead(*parameters);
  for (size_t first = 0, end = 0; first < lengths.size(); first = end) {
    size_t size = lengths[end++];
    while (end < lengths.size() && size + lengths[end] + (end + 1 - first) * overhead <= kSliceSize * 5 / 4)
      size += lengths[end++];
    executor.submit({job,
                     parameters,
                     packed.take(size),
                     {lengths.begin() + first, lengths.begin() + end},
                     [gathered, offset = first * parameters->length, count = end - first](const SliceResult& part) {
                       gathered->add(offset, count, part);
                     }});
  }
}

bool suits_batches(const Parameters& parameters) {
  return parameters.length <= kMaxBatchOutputLength && parameters.customization.size() <= kMaxBatchOutputLength;
}

}  // namespace hopsum
