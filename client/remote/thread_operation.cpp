#include "remote/thread_operation.h"

#include "engine/operation_state.h"

namespace hopsum::remote {
namespace {

using Work = std::function<HashOutput(const Interrupt&, std::atomic<uint64_t>& done_bytes)>;

class ThreadOperation : public OperationState {
 public:
  using OperationState::OperationState;

  void run(Work work, bool is_quick) {
    has_requested_all_ = is_quick;
    const auto check = [this, last_reported = std::optional<uint64_t>()]() mutable {
      if (job_->error()) std::rethrow_exception(job_->error());
      if (options_.on_progress && std::exchange(last_reported, done_bytes_) != done_bytes_)
        options_.on_progress({done_bytes_, has_requested_all_});
    };
    HashOutput output;
    try {
      output = work(check, done_bytes_);
    } catch (...) {
      job_->fail(std::current_exception());
    }
    work = nullptr;  // and with it the source
    runtime_.workers.post([this, self = shared_from_this(), output = std::move(output)] { complete(output); });
  }
};

}  // namespace

std::optional<Operation> start_on_thread(Runtime& runtime, const Parameters& parameters,
                                         const OperationOptions& options, bool is_quick, Work work) {
  const auto state = std::make_shared<ThreadOperation>(runtime, parameters, options, std::make_shared<Job>());
  try {
    std::thread(&ThreadOperation::run, state, std::move(work), is_quick).detach();
  } catch (const std::system_error&) {
    return std::nullopt;
  }
  return Operation(state);
}

}  // namespace hopsum::remote
