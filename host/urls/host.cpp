#include "urls/host.h"

#include <algorithm>

namespace hopsum::urls {

std::shared_ptr<void> Host::take_turn(const Waiting& waiting) {
  std::unique_lock lock(mutex_);
  while (!has_room_.wait_for(lock, Waiting::kStep, [&] { return busy_ < limit_; })) waiting.check_wanted();
  ++busy_;
  return {this, [](Host* host) {
            const std::lock_guard ending(host->mutex_);
            --host->busy_;
            host->has_room_.notify_one();
          }};
}

std::shared_ptr<Connection> Host::take_idle() {
  // A firewall may forget an older one without a word.
  constexpr std::chrono::seconds kLongestIdle{30};
  while (true) {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) return nullptr;
    const auto [connection, since] = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    if (std::chrono::steady_clock::now() < since + kLongestIdle && connection->can_be_used_again()) return connection;
  }
}

void Host::give_back(std::shared_ptr<Connection> connection) {
  if (!connection->can_be_used_again()) return;
  const std::lock_guard lock(mutex_);
  idle_.emplace_back(std::move(connection), std::chrono::steady_clock::now());
}

void Host::note_reply(const Head& head) {
  const std::lock_guard lock(mutex_);
  limit_ = std::clamp(head.is_throttling() ? std::min(limit_, busy_) / 2 : limit_ + 1, 1U, most_busy_);
  if (busy_ < limit_) has_room_.notify_one();
}

}  // namespace hopsum::urls
