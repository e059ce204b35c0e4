#pragma once

#include <deque>

#include "process_engine.h"

namespace hopsum::python {

// Feeds consumers side by side, with enough operations under way to keep every core busy. Destroying it cancels them.
class OperationWindow {
 public:
  explicit OperationWindow(ProcessEngine& engine) : engine_(engine.get()) {}

  // Starts giving `consumer` the bytes, or with kChainingValues what a tree needs of them at this `position` of a
  // message. It waits only for room.
  OperationWindow& feed(const Range& bytes, Product product, const std::shared_ptr<Consumer>& consumer,
                        const Algorithm& algorithm = kKt128, uint64_t position = 0) {
    constexpr size_t kForEachThread = 4;
    wait_until_at_most(kForEachThread * engine_->options().threads - 1);
    running_.emplace_back([&](OperationOptions options) {
      options.product = product;
      options.consumer = consumer;
      options.position = position;
      return engine_->start(bytes, {algorithm}, std::move(options));
    });
    return *this;
  }

  // Waits for them all, and gives the size and the usage so far.
  const HashOutput& finish() {
    wait_until_at_most(0);
    return total_;
  }

 private:
  void wait_until_at_most(size_t count) {
    for (; running_.size() > count; running_.pop_front()) {
      const HashOutput output = running_.front().wait();
      total_.size += output.size;
      add_usage(total_.usage, output.usage);
    }
  }

  const std::shared_ptr<Engine> engine_;
  std::deque<Running> running_;
  HashOutput total_;
};

}  // namespace hopsum::python
