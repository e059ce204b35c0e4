#include "remote/retry.h"

#include <absl/strings/match.h>

#include <random>

namespace hopsum::remote {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

std::optional<std::chrono::milliseconds> Backoff::pause_after(const Error& error) {
  if (error.kind() != ErrorKind::kUnavailable) return std::nullopt;
  longest_pause_ = failing_since_ ? std::min(2 * longest_pause_, 1000ms) : 20ms;
  if (!failing_since_) failing_since_ = Clock::now();
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(*failing_since_ + patience_ - Clock::now());
  if (left <= 0ms) return std::nullopt;
  thread_local std::minstd_rand random(std::random_device{}());
  return std::min(left, longest_pause_ / 2 + 1ms * static_cast<int64_t>(random() % (longest_pause_.count() / 2)));
}

std::chrono::milliseconds patience_at_start(const Connection& daemon, const Error& error,
                                            std::chrono::milliseconds patience) {
  const auto says = [&](auto... words) { return (absl::StrContains(error.what(), words) || ...); };
  if (says("it is busy", "Buffers full", "Deadline Exceeded", "ping timeout", "before receiving SETTINGS"))
    return patience;
  if (!says("reset by peer", "Broken pipe", "Socket closed")) return 0ms;
  // On TCP, the wrong TLS settings look the same.
  return daemon.socket_path.empty() ? patience / 5 : patience;
}

Fleet::Fleet(const ClientOptions& options) : patience_(options.patience) {
  for (const std::string& address : options.servers) members_.emplace_back(Connection(address, options));
}

void Fleet::shun(size_t index) { members_[index].shunned_until = Clock::now() + 5s; }

size_t Fleet::first_from(size_t index) const {
  for (size_t step = 0; step < size(); ++step) {
    if (members_[(index + step) % size()].shunned_until.load() < Clock::now()) return (index + step) % size();
  }
  return index % size();
}

void Retry::after(const Error& error) {
  const std::optional<std::chrono::milliseconds> pause = backoff_.pause_after(error);
  if (!pause) throw Error(error);
  fleet_.shun(index_);
  index_ = (index_ + 1) % fleet_.size();
  if (++failures_ % fleet_.size() == 0) std::this_thread::sleep_for(*pause);
  if (check_) check_();
}

}  // namespace hopsum::remote
