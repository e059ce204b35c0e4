#include "job.h"

#include <algorithm>
#include <csignal>
#include <thread>

namespace hopsum::python {
namespace {

constexpr std::chrono::milliseconds kStep{50}, kStopPatience{1000};

// Each event counts as this many bytes more than its data, so Python is woken for about 1,000 and at most 8,000 wait.
constexpr size_t kEventSize = 256, kWakeSize = size_t{256} << 10, kMaxQueuedSize = size_t{2} << 20;

// The GIL guards it. It is never destroyed, since daemon threads outlive the program's static objects.
std::vector<std::weak_ptr<Channel>>& all_channels() {
  static auto& channels = *new std::vector<std::weak_ptr<Channel>>;
  return channels;
}

// Signals are for Python's threads, and would only interrupt the job's system calls. The engine's threads inherit this.
void block_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

void Channel::send(Event event, size_t size) {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] { return queued_size_ < kMaxQueuedSize || is_stopped_; });
  if (is_stopped_) return;
  events_.push_back(std::move(event));
  queued_size_ += kEventSize + size;
  if (queued_size_ >= kWakeSize) has_news_.notify_all();
}

void Channel::flush() {
  const std::lock_guard lock(mutex_);
  is_flushed_ = !events_.empty();
  if (is_flushed_) has_news_.notify_all();
}

void Channel::stop() {
  if (getpid() != process_) return;  // the job is the parent's
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  if (session_ != nullptr) session_->cancel();
  if (connecting_ != nullptr) connecting_->cancel();
  has_room_.notify_all();
  has_news_.wait_for(lock, kStopPatience, [&] { return has_ended_; });
}

Job::Job(const Options& options, Work work) {
  // It never waits for room, since it may be called under the engine's locks.
  const auto on_warning = [channel = channel_](const std::string& message) {
    const std::lock_guard lock(channel->mutex_);
    channel->events_.emplace_back([message] { return nb::make_tuple("warning", name_to_python(message)); });
  };
  std::thread(run, channel_, options.session(on_warning), std::move(work)).detach();
  std::erase_if(all_channels(), [](const std::weak_ptr<Channel>& channel) { return channel.expired(); });
  all_channels().push_back(channel_);
}

void Job::run(const std::shared_ptr<Channel>& channel, SessionOptions options, const Work& work) {
  block_signals();
  const auto set_connecting = [&](Engine* engine) {
    const std::lock_guard lock(channel->mutex_);
    channel->connecting_ = engine;
    if (engine != nullptr && channel->is_stopped_) engine->cancel();
  };
  if (options.daemons) {
    options.daemons = [&, connect = options.daemons](Engine& engine) -> Daemons& {
      set_connecting(&engine);
      const std::shared_ptr<Engine> on_return(nullptr, set_connecting);
      return connect(engine);
    };
  }
  std::optional<Session> session;
  std::exception_ptr error;
  try {
    session.emplace(options);
    {
      const std::lock_guard lock(channel->mutex_);
      channel->session_ = &*session;
      if (channel->is_stopped_) session->cancel();
    }
    session->check_not_cancelled();
    work(*session, *channel);
  } catch (...) {
    error = std::current_exception();
  }
  std::unique_lock lock(channel->mutex_);
  channel->session_ = nullptr;
  channel->final_bytes_ = session ? session->done_bytes() : 0;
  lock.unlock();
  session.reset();
  lock.lock();
  channel->error_ = std::move(error);
  channel->has_ended_ = true;
  channel->has_news_.notify_all();
}

nb::object Job::next_events() {
  Channel& channel = *channel_;
  if (getpid() != channel.process_) refuse("a job does not survive a fork; start it in the child");
  std::vector<Event> events;
  bool has_ended = false;
  without_gil([&] {
    std::unique_lock lock(channel.mutex_);
    channel.has_news_.wait_for(
        lock, kStep, [&] { return channel.has_ended_ || channel.is_flushed_ || channel.queued_size_ >= kWakeSize; });
    events.swap(channel.events_);
    channel.queued_size_ = 0;
    channel.is_flushed_ = false;
    has_ended = channel.has_ended_;
    channel.has_room_.notify_all();
  });
  if (has_ended && events.empty()) {
    if (channel.error_) std::rethrow_exception(channel.error_);
    return nb::none();
  }
  nb::list made;
  for (const Event& event : events) made.append(event());
  return made;
}

nb::object Job::progress() {
  std::optional<Progress> now;
  without_gil([&] {
    const std::lock_guard lock(channel_->mutex_);
    if (channel_->session_ != nullptr) now = channel_->session_->progress();
    if (channel_->has_ended_) now = {channel_->final_bytes_, channel_->final_bytes_};
  });
  if (!now) return nb::none();
  return nb::make_tuple(now->done_bytes, std::max(now->done_bytes, now->total_bytes.value_or(0)));
}

void Job::close() {
  if (const std::shared_ptr<Channel> channel = std::exchange(channel_, nullptr)) without_gil([&] { channel->stop(); });
}

void Job::stop_all_at_exit() {
  Py_AtExit([] {
    for (const std::weak_ptr<Channel>& each : all_channels()) {
      if (const std::shared_ptr<Channel> channel = each.lock()) channel->stop();
    }
  });
}

}  // namespace hopsum::python
