#pragma once

#include <future>

#include "remote/same_storage.h"

namespace hopsum::remote {

// Runs batches of work on all daemons at once, and gives their results in order.
template <class Result>
class OrderedBatches {
 public:
  using Attempt = std::function<Result(const Connection&, const Interrupt&)>;

  explicit OrderedBatches(Fleet& fleet) : fleet_(fleet) {}
  OrderedBatches(const OrderedBatches&) = delete;
  OrderedBatches& operator=(const OrderedBatches&) = delete;
  ~OrderedBatches() { is_cancelled_ = true; }

  bool is_empty() const { return results_.empty(); }
  bool is_full() const { return results_.size() > 2 * fleet_.size() + fleet_.distance.batches_in_transit(); }
  bool has_result() const {
    return !is_empty() && results_.front().wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  // `paths` are the batch's files. If no thread can be started, the batch runs when it is taken.
  void start(std::vector<std::string> paths, Attempt attempt) {
    results_.push_back(std::async(std::launch::async | std::launch::deferred,
                                  [this, first = started_++, paths = std::move(paths), attempt = std::move(attempt)] {
                                    const Interrupt check = [this] {
                                      if (is_cancelled_) std::rethrow_exception(cancellation());
                                    };
                                    check_same_storage(fleet_, paths);
                                    return Retry(fleet_, first, check).run([&](const Connection& daemon) {
                                      return attempt(daemon, check);
                                    });
                                  }));
  }

  Result take() {
    std::future<Result> oldest = std::move(results_.front());
    results_.pop_front();
    return oldest.get();
  }

 private:
  Fleet& fleet_;
  size_t started_ = 0;
  std::atomic<bool> is_cancelled_ = false;
  std::deque<std::future<Result>> results_;
};

// A batch ends at about this much data, so that daemons share the work and little is lost with one.
inline constexpr uint64_t kBatchBytes = uint64_t{128} << 20;
inline constexpr size_t kBatchFiles = 1024, kBatchNameBytes = size_t{512} << 10;

}  // namespace hopsum::remote
