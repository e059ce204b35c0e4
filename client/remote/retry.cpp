#include "remote/retry.h"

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

Fleet::Fleet(const ClientOptions& options, const Interrupt& check_running) : patience_(options.patience) {
  for (const std::string& address : options.servers) members_.emplace_back(Connection(address, options, check_running));
}

void Fleet::limit_reading(uint64_t rate) {
  rate_ = rate;
  std::random_device random;
  const std::string asked = std::to_string(rate) + ' ' + std::to_string(uint64_t{random()} << 32 | random());
  for (Member& member : members_) member.connection.rate = asked;
}

void Fleet::shun(size_t index) {
  members_[index].shunned_until = Clock::now() + 5s;
  sole_reader_.compare_exchange_strong(index, (index + 1) % size());
}

bool Fleet::is_shunned(size_t index) const { return members_[index].shunned_until.load() >= Clock::now(); }

size_t Fleet::first_from(size_t index) const {
  if (rate_) return sole_reader_;
  for (size_t step = 0; step < size(); ++step) {
    if (!is_shunned((index + step) % size())) return (index + step) % size();
  }
  return index % size();
}

void Retry::after(const Error& error) {
  const std::optional<std::chrono::milliseconds> pause = backoff_.pause_after(error);
  if (!pause) throw Error(error);
  fleet_.shun(index_);
  index_ = (index_ + 1) % fleet_.size();
  if (++failures_ % fleet_.size() == 0) fleet_.pause(*pause);
  if (check_) check_();
}

}  // namespace hopsum::remote
