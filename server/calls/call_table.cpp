#include "calls/call_table.h"

#include <algorithm>

namespace hopsum::server {
namespace {

Status evicted() { return {Code::kUnavailable, "the call had stalled, and another needed its place"}; }

Status shutting_down() { return {Code::kUnavailable, "it is shutting down"}; }

}  // namespace

Status CallTable::availability() const {
  const std::lock_guard lock(mutex_);
  return draining_ ? shutting_down() : Status();
}

Status CallTable::admit(const std::shared_ptr<Call>& call) {
  std::shared_ptr<Call> stalest;
  {
    const std::lock_guard lock(mutex_);
    if (draining_) return shutting_down();
    if (calls_.size() >= context_.limits.calls()) {
      stalest = *std::ranges::max_element(calls_, {}, &Call::stalled_for);
      if (stalest->stalled_for() < patience_) {
        return {Code::kUnavailable, "it is busy, at its limit of " + std::to_string(context_.limits.calls()) +
                                        " concurrent calls, which --memory sets"};
      }
      calls_.erase(stalest);
    }
    calls_.insert(call);
  }
  if (stalest) stalest->stop(evicted());
  return {};
}

void CallTable::remove(const std::shared_ptr<Call>& call) {
  const std::lock_guard lock(mutex_);
  calls_.erase(call);
  if (calls_.empty()) emptied_.notify_all();
}

size_t CallTable::size() const {
  const std::lock_guard lock(mutex_);
  return calls_.size();
}

void CallTable::reclaim_memory() {
  if (!context_.held.is_tight() && !context_.grouped.is_tight()) return;
  std::unique_lock lock(mutex_);
  const std::vector calls(calls_.begin(), calls_.end());
  lock.unlock();
  for (const std::shared_ptr<Call>& call : calls) {
    if (call->holds_memory() && call->stalled_for() >= patience_) call->stop(evicted());
  }
}

size_t CallTable::drain(std::chrono::steady_clock::duration grace) {
  std::unique_lock lock(mutex_);
  draining_ = true;
  emptied_.wait_for(lock, grace, [&] { return calls_.empty(); });
  const std::vector remaining(calls_.begin(), calls_.end());
  lock.unlock();
  for (const std::shared_ptr<Call>& call : remaining) call->stop(shutting_down());
  return remaining.size();
}

}  // namespace hopsum::server
