#include "calls/call.h"

#include <thread>
#include <utility>

#include "calls/wire.h"
#include "storage/url_rules.h"
#include "support/text.h"

namespace hopsum::server {
namespace {

// Even an empty request costs bookkeeping, and may pin a buffer of gRPC's.
constexpr uint64_t kMinHold = 16 * Limits::kKiB;

constexpr int kDataField = v1::HashRequest::kDataFieldNumber;
static_assert(kDataField == v1::HashLeavesRequest::kDataFieldNumber);

// A request, whose memory counts until its last range is gone.
class HeldSource : public Source {
 public:
  HeldSource(Range request, std::shared_ptr<const void> hold) : hold_(std::move(hold)), request_(std::move(request)) {}
  void read(uint64_t offset, MutableBytes into) const override { request_.part(offset, into.size()).read(into.data()); }
  Memory memory(uint64_t offset, uint64_t size) const override { return request_.part(offset, size).memory(); }
  ByteView piece_at(uint64_t offset) const override { return request_.piece_at(offset); }

 private:
  std::shared_ptr<const void> hold_;
  Range request_;
};

Code code_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidArgument:
      return Code::kInvalidArgument;
    case ErrorKind::kNotFound:
      return Code::kNotFound;
    case ErrorKind::kPermissionDenied:
      return Code::kPermissionDenied;
    case ErrorKind::kIo:
      return Code::kDataLoss;
    case ErrorKind::kChanged:
      return Code::kFailedPrecondition;
    case ErrorKind::kLimit:
      return Code::kResourceExhausted;
    case ErrorKind::kUnavailable:
      return Code::kUnavailable;
    case ErrorKind::kCancelled:
      return Code::kCancelled;
  }
  return Code::kInternal;
}

}  // namespace

Status Status::of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& known) {
    return {code_of(known.kind()), known.what(), known.remedy()};
  } catch (const std::exception& other) {
    return {Code::kInternal, other.what()};
  }
}

std::unique_ptr<RoutingStorage> Context::storage(const std::shared_ptr<ReadLimit>& limit,
                                                 const FileSystem* files) const {
  auto made = std::make_unique<RoutingStorage>(engine, files != nullptr ? *files : roots, urls, limit);
  made->urls().confine_to(roots.in_buckets());
  return made;
}

void Call::start(const std::optional<std::string>& rate) {
  if (rate) {
    guard([&] {
      const auto membership = context_.rates.join(*rate);
      read_limit_ = *membership;
      at_end([membership] {});
    });
  }
  proceed(Lock(mutex_));
}

void Call::on_request(Range request) {
  {
    const Lock lock(mutex_);
    reading_ = false;
    if (ending_) return;
    handling_ = true;
  }
  bool posted = false;
  guard([&] {
    const uint64_t size = request.size;
    Range held{std::make_shared<HeldSource>(std::move(request), hold(size)), 0, size};
    if (const std::optional<Range> data = lone_field(held, kDataField); data && handle_data(*data)) return;
    // Parsing, and opening files, are for the workers.
    context_.engine.post([self = shared_from_this(), held = std::move(held)]() mutable {
      self->guard([&] { self->handle(std::move(held)); });
      self->done_handling();
    });
    posted = true;
  });
  if (!posted) done_handling();
}

void Call::on_half_close() {
  {
    const Lock lock(mutex_);
    reading_ = false;
    input_closed_ = true;
    if (ending_) return;
  }
  guard([&] { handle_end(); });
}

void Call::on_written(bool ok) {
  if (!ok) stop({Code::kCancelled, "the client has gone"});
  Reply written;
  const Lock lock(mutex_);
  written = std::move(responses_.front());
  responses_.pop_front();
  writing_ = false;
  proceed(lock);
}

void Call::stop(const Status& status) {
  end(status);
  const Lock lock(mutex_);
  if (writing_) port_.abort();
}

std::chrono::steady_clock::duration Call::stalled_for() const {
  const Lock lock(mutex_);
  const bool waiting = writing_ || (reading_ && held_ == 0 && !ending_);
  return waiting ? std::chrono::steady_clock::now() - last_event_ : std::chrono::steady_clock::duration::zero();
}

Call::Hold Call::reserve(Budget& budget, uint64_t bytes, bool paces_reading) {
  if (paces_reading) bytes = std::max(bytes, kMinHold);
  if (budget.used.fetch_add(bytes) + bytes > budget.limit) {
    budget.used -= bytes;
    throw Error(ErrorKind::kUnavailable, "it is busy, at its --memory limit of " + human_size(context_.limits.memory));
  }
  const uint64_t pacing = paces_reading ? bytes : 0;
  all_held_ += bytes;
  {
    const Lock lock(mutex_);
    held_ += pacing;
  }
  // A Hold that the call itself stores must not own the call, or neither would be freed.
  const std::shared_ptr<Call> owner = paces_reading ? shared_from_this() : nullptr;
  return {nullptr, [&budget, bytes, pacing, owner, weak = weak_from_this()](const void*) {
            budget.used -= bytes;
            const std::shared_ptr<Call> self = weak.lock();
            if (!self) return;
            self->all_held_ -= bytes;
            const Lock lock(self->mutex_);
            self->held_ -= pacing;
            self->proceed(lock);
          }};
}

void Call::respond(std::string message, Hold until_written) {
  const Lock lock(mutex_);
  if (ending_) return;
  responses_.push_back({std::move(message), std::move(until_written)});
  proceed(lock);
}

void Call::put_failure(const Error& error, v1::Failure& into) {
  if (error.ends_the_job()) throw Error(error);
  into = failure_of({code_of(error.kind()), error.what(), error.remedy()});
  const Lock lock(mutex_);
  ++failed_paths_[code_of(error.kind())];
}

std::map<Code, int64_t> Call::failed_paths() const {
  const Lock lock(mutex_);
  return failed_paths_;
}

void Call::at_end(std::function<void()> action) {
  {
    const Lock lock(mutex_);
    if (!ending_) {
      at_end_.push_back(std::move(action));
      return;
    }
  }
  action();
}

void Call::guard(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    end(Status::of(std::current_exception()));
  }
}

void Call::run_on_own_thread(std::function<void()> work) {
  try {
    std::thread([self = shared_from_this(), work = std::move(work)] { self->guard(work); }).detach();
  } catch (const std::system_error&) {
    throw Error(ErrorKind::kUnavailable, "it is busy, and cannot start another thread");
  }
}

void Call::end(const Status& status) {
  std::vector<std::function<void()>> actions;
  std::vector<Reply> dropped;
  {
    const Lock lock(mutex_);
    // A success that is still being written can yet turn into a failure.
    if (!ending_ || ending_->code == Code::kOk) ending_ = status;
    for (; ending_->code != Code::kOk && responses_.size() > (writing_ ? 1 : 0); responses_.pop_back()) {
      dropped.push_back(std::move(responses_.back()));
    }
    actions.swap(at_end_);
    proceed(lock);
  }
  for (const std::function<void()>& action : actions) action();
}

void Call::done_handling() {
  const Lock lock(mutex_);
  handling_ = false;
  proceed(lock);
}

// Starts whatever the state now allows.
void Call::proceed(const Lock& /*lock*/) {
  if (finished_) return;
  last_event_ = std::chrono::steady_clock::now();
  if (!writing_ && !responses_.empty()) {
    writing_ = true;
    port_.write(std::move(responses_.front().message));
  }
  if (ending_) {
    finished_ = !writing_;
    if (finished_) port_.finish(*ending_);
    return;
  }
  const bool has_room =
      held_ == 0 || (held_ < context_.engine.slices_at_once() * kSliceSize && !context_.held.is_tight());
  if (has_room && !reading_ && !handling_ && !input_closed_) {
    reading_ = true;
    port_.read();
  }
}

}  // namespace hopsum::server
