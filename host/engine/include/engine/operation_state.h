#pragma once

#include "engine/runtime.h"

namespace hopsum {

// What an Operation is a handle to.
class OperationState : public std::enable_shared_from_this<OperationState> {
 public:
  OperationState(Runtime& runtime, const Parameters& parameters, OperationOptions options, std::shared_ptr<Job> job)
      : runtime_(runtime),
        parameters_(std::make_shared<const Parameters>(parameters)),
        options_(std::move(options)),
        job_(std::move(job)) {}
  virtual ~OperationState() = default;

 protected:
  friend Operation;

  // Called from any thread once the job has been failed from outside.
  virtual void on_cancelled() {}

  void count_done(uint64_t bytes) {
    done_bytes_ += bytes;
    runtime_.done_bytes += bytes;
    if (runtime_.is_cancelled) job_->fail(cancellation());
  }

  // On a worker, once.
  void complete(HashOutput output);

  Runtime& runtime_;
  const std::shared_ptr<const Parameters> parameters_;
  OperationOptions options_;
  const std::shared_ptr<Job> job_;
  std::atomic<uint64_t> done_bytes_ = 0;
  std::atomic<bool> has_requested_all_ = false;

 private:
  const bool runs_by_itself_ = options_.on_done != nullptr;
  std::exception_ptr error_;
  HashOutput output_;
  std::atomic<bool> is_done_ = false;
};

// `size` is the message's, if known, and only chooses the route.
OpenOperation open_message(Runtime& runtime, const Parameters& parameters, OperationOptions options,
                           std::optional<uint64_t> size, std::shared_ptr<Job> job = std::make_shared<Job>());

Operation start_batch(Runtime& runtime, std::vector<MessageRun> messages, const Parameters& parameters,
                      MutableBytes digests, OperationOptions options);

}  // namespace hopsum
