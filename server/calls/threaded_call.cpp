#include "calls/threaded_call.h"

namespace hopsum::server {

void ThreadedCall::handle(Range request) {
  Range refused;
  update([&] { (has_ended_ ? refused : requests_.emplace_back()) = std::move(request); });
  begin();
}

void ThreadedCall::handle_end() {
  update([&] { is_closed_ = true; });
  begin();
}

void ThreadedCall::begin() {
  if (std::exchange(has_begun_, true)) return;
  at_end([this] {
    std::deque<Range> unread;
    update([&] {
      has_ended_ = true;
      unread.swap(requests_);
    });
  });
  run_on_own_thread([this] {
    serve();
    succeed();
  });
}

void ThreadedCall::update(const std::function<void()>& change) {
  const std::lock_guard lock(turn_mutex_);
  change();
  changed_.notify_all();
}

void ThreadedCall::check_running() const {
  if (has_ended_) std::rethrow_exception(cancellation());
}

bool ThreadedCall::receive(google::protobuf::MessageLite& request, const std::optional<RepeatedLimit>& repeated) {
  std::unique_lock lock(turn_mutex_);
  changed_.wait(lock, [&] { return has_ended_ || is_closed_ || !requests_.empty(); });
  check_running();
  if (requests_.empty()) return false;
  const Range next = std::move(requests_.front());
  requests_.pop_front();
  lock.unlock();
  parse(next, request, repeated);
  return true;
}

void ThreadedCall::receive_only(google::protobuf::MessageLite& request, const std::optional<RepeatedLimit>& repeated) {
  if (!receive(request, repeated) || receive(request, repeated)) refuse("this call takes one request");
}

void ThreadedCall::send(const google::protobuf::MessageLite& response) {
  {
    std::unique_lock lock(turn_mutex_);
    changed_.wait(lock, [&] { return has_ended_ || unwritten_ < 2; });
  }
  check_running();
  post(response);
}

void ThreadedCall::post(const google::protobuf::MessageLite& response) {
  std::string message = response.SerializeAsString();
  const Hold held = hold(message.size());
  ++unwritten_;
  respond(std::move(message), Hold(nullptr, [this, held](const void* /*none*/) { update([&] { --unwritten_; }); }));
}

}  // namespace hopsum::server
