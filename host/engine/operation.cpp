#include <algorithm>
#include <utility>

#include "engine/operation_state.h"

namespace hopsum {

HashOutput HashOutput::of(Bytes digest, uint64_t size, Usage usage) {
  return {size, std::move(usage), [digest = std::move(digest), drawn = size_t{0}](MutableBytes into) mutable {
            if (into.size() > digest.size() - drawn)
              throw std::logic_error("squeezed past the length that was asked for");
            std::copy_n(digest.begin() + drawn, into.size(), into.begin());
            drawn += into.size();
          }};
}

HashOutput HashOutput::of(Hasher finished, Usage usage) {
  const uint64_t size = finished.size();
  return {size, std::move(usage), [node = std::move(finished)](MutableBytes into) mutable { node.squeeze(into); }};
}

Bytes HashOutput::first(size_t length) const {
  Bytes bytes(length);
  squeeze(bytes);
  return bytes;
}

void OperationState::complete(HashOutput output) {
  error_ = job_->error();
  const auto on_done = std::exchange(options_, {}).on_done;
  if (on_done) {
    on_done(error_, std::move(output));
  } else {
    output_ = std::move(output);
  }
  is_done_ = true;
}

Operation::~Operation() {
  if (!state_ || state_->runs_by_itself_ || state_->is_done_) return;
  cancel();
  state_->runtime_.workers.work_until([&] { return state_->is_done_.load(); });
}

HashOutput Operation::wait() {
  state_->runtime_.workers.work_until([&] { return state_->is_done_.load(); });
  if (state_->error_) std::rethrow_exception(state_->error_);
  return state_->output_;
}

void Operation::cancel() {
  if (state_->is_done_) return;
  state_->job_->fail(cancellation());
  state_->on_cancelled();
}

OperationProgress Operation::progress() const { return {state_->done_bytes_, state_->has_requested_all_}; }

}  // namespace hopsum
