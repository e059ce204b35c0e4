#include "remote/stripes.h"

#include <algorithm>

#include "core/sponges.h"
#include "remote/sockets.h"

namespace hopsum::remote {
namespace {

using namespace std::chrono_literals;

constexpr auto kLinger = 200ms;  // before an idle call is closed

grpc::ByteBuffer batch_request(const Slice& slice, const grpc::Slice& data) {
  v1::HashBatchRequest::Packed packed;
  packed.mutable_lengths()->Add(slice.lengths.begin(), slice.lengths.end());
  const std::string fields =
      packed.SerializeAsString() + field_prefix(v1::HashBatchRequest::Packed::kDataFieldNumber, data.size());
  return make_request(field_prefix(v1::HashBatchRequest::kPackedFieldNumber, fields.size() + data.size()) + fields,
                      {&data, 1});
}

// Leaves of zeros are left out, and marked in `is_zero`.
grpc::ByteBuffer leaves_request(const grpc::Slice& data, std::vector<bool>& is_zero) {
  is_zero.clear();
  for (size_t offset = 0; offset < data.size(); offset += kChunkSize)
    is_zero.push_back(is_zero_leaf(data.begin() + offset));
  std::vector<grpc::Slice> runs;
  size_t size = 0;
  for (auto begin = is_zero.begin(); (begin = std::find(begin, is_zero.end(), false)) != is_zero.end();) {
    const auto end = std::find(begin, is_zero.end(), true);
    size += runs.emplace_back(data.sub((begin - is_zero.begin()) * kChunkSize, (end - is_zero.begin()) * kChunkSize))
                .size();
    begin = end;
  }
  return make_request(field_prefix(v1::HashLeavesRequest::kDataFieldNumber, size), runs);
}

SliceResult leaves_result(const v1::HashLeavesResponse& response, const Slice& slice,
                          const std::vector<bool>& is_zero) {
  const Algorithm& algorithm = slice.parameters->algorithm;
  const size_t zeros = std::ranges::count(is_zero, true);
  ByteView cvs = bytes_of(response.chaining_values());
  if (cvs.size() != (slice.item_count() - zeros) * algorithm.cv_size) throw bad_response();
  SliceResult result{zeros == 0 ? copy_of(cvs) : Bytes(), usage_of(response.usage()), nullptr};
  if (zeros == 0) return result;
  result.usage["zeros"] += zeros * kChunkSize;
  for (const bool zero : is_zero) {
    std::ranges::copy(zero ? zero_leaf_cv(algorithm) : cvs.first(algorithm.cv_size), std::back_inserter(result.output));
    if (!zero) cvs = cvs.subspan(algorithm.cv_size);
  }
  return result;
}

}  // namespace

v1::FileRange file_range_of(const Range& range) {
  const Location file = range.source->location();
  v1::FileRange message;
  message.set_path(file.path);
  message.set_offset_bytes(static_cast<int64_t>(range.offset));
  message.set_length_bytes(static_cast<int64_t>(range.size));
  if (!message.mutable_version()->ParseFromString(file.version)) throw file_changed();
  return message;
}

// gRPC sends a slice from where it lies, and may go on reading there after a failure. So the slice's owner, who may
// then free that memory, hears the result only when the last copy of this is gone.
class Stripes::Answer {
 public:
  Answer(std::function<void(SliceResult)> done, Workers& workers) : done_(std::move(done)), workers_(workers) {}
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;
  ~Answer() {
    if (!delivery_.empty()) workers_.post_all(std::move(delivery_));
  }

  void set(SliceResult result) {
    delivery_.emplace_back(
        [done = std::move(done_), result = std::move(result)]() mutable { done(std::move(result)); });
  }

 private:
  std::function<void(SliceResult)> done_;
  Workers& workers_;
  Workers::Tasks delivery_;
};

Stripes::~Stripes() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Stripes::submit(Slice slice) {
  auto answer = std::make_shared<Answer>(std::move(slice.done), runtime_.workers);
  const std::lock_guard lock(mutex_);
  // One more for each slice, so that a short input opens no more connections than it can use.
  start_streams(threads_.size() + 1);
  if (threads_.empty()) {
    slice.input = {};
    return answer->set({.error = std::make_exception_ptr(Error(ErrorKind::kUnavailable, "cannot start a thread"))});
  }
  queue_.push_back({std::move(answer), std::move(slice)});
  changed_.notify_all();
}

void Stripes::start_streams(size_t count) {
  try {
    while (!stopping_ && threads_.size() < std::min(count, connections_.size()))
      threads_.emplace_back(&Stripes::serve, this, std::cref(connections_[threads_.size()]));
  } catch (const std::system_error&) {
    return;  // the streams that are running will do the work
  }
}

void Stripes::serve(const Connection& connection) {
  for (bool more = true; more;) {
    std::deque<Work> sent;
    try {
      more = run_one_call(connection, sent);
    } catch (const Error& error) {
      recover(error, sent);
    }
  }
}

// Waits for work, and runs one call for as long as slices suit it. False when it is time to stop.
bool Stripes::run_one_call(const Connection& connection, std::deque<Work>& sent) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
  if (stopping_) return false;
  sent.push_back(std::move(queue_.front()));
  queue_.pop_front();
  lock.unlock();

  const Slice::Kind kind = sent[0].slice.kind;
  const bool is_leaves = kind == Slice::Kind::kLeaves;
  const std::shared_ptr<const Parameters> parameters = sent[0].slice.parameters;
  RawCall call(connection, is_leaves ? "HashLeaves" : "HashBatch");
  v1::HashLeavesRequest leaves_header;
  leaves_header.mutable_header()->set_algorithm(static_cast<v1::Algorithm>(parameters->algorithm.id));
  v1::HashBatchRequest batch_header;
  *batch_header.mutable_header() = function_of(*parameters);
  call.write(is_leaves ? static_cast<google::protobuf::MessageLite&>(leaves_header) : batch_header);
  send(call, sent);
  widen_socket(connection);

  while (true) {
    while (receive(call, sent)) {
    }
    if (call.has_ended()) call.throw_status();
    lock.lock();
    // A write may be seen to end after its response, and it holds back its slice's answer until then.
    const bool is_idle = sent.empty() && call.can_write();
    if (is_idle) changed_.wait_for(lock, kLinger, [&] { return stopping_ || !queue_.empty(); });
    const bool suits = !stopping_ && !queue_.empty() && queue_.front().slice.goes_with(kind, *parameters);
    if (stopping_ || (is_idle && !suits)) break;
    const bool takes = suits && call.can_write() && sent.size() < depth_;
    if (takes) {
      sent.push_back(std::move(queue_.front()));
      queue_.pop_front();
    }
    lock.unlock();
    takes ? send(call, sent) : call.wait(std::chrono::system_clock::now() + 2ms);
  }
  lock.unlock();

  // Closing properly only makes the daemon count the call as a success.
  call.close();
  const RawCall::Deadline deadline = std::chrono::system_clock::now() + kLinger;
  while (!call.has_ended() && std::chrono::system_clock::now() < deadline) call.wait(deadline);
  return true;
}

// Sends the newest of `sent`, or fails it if it cannot be read.
void Stripes::send(RawCall& call, std::deque<Work>& sent) {
  Work& next = sent.back();
  const Range& input = next.slice.input;
  grpc::ByteBuffer request;
  try {
    if (const std::exception_ptr error = next.slice.job->error()) std::rethrow_exception(error);
    if (input.source && !input.source->location().path.empty()) {
      v1::HashLeavesRequest message;
      *message.mutable_file_range() = file_range_of(input);
      request = make_request(message.SerializeAsString(), {});
    } else {
      const grpc::Slice data = data_of(next);
      request = next.slice.is_leaves() ? leaves_request(data, next.is_zero) : batch_request(next.slice, data);
    }
  } catch (const Error&) {
    next.answer->set({.error = std::current_exception()});
    sent.pop_back();
    return;
  }
  call.write(request);
}

grpc::Slice Stripes::data_of(const Work& work) {
  const Range& input = work.slice.input;
  const ByteView bytes = input.piece_at(0);
  if (bytes.empty() || bytes.size() < input.size) return slice_of(input, runtime_.readers.buffers());
  // In this order, so that the source is let go before the answer is given.
  return slice_over(bytes, std::make_shared<std::pair<std::shared_ptr<Answer>, Range>>(work.answer, input));
}

bool Stripes::receive(RawCall& call, std::deque<Work>& sent) {
  if (sent.empty()) return false;
  Slice& slice = sent.front().slice;
  SliceResult result;
  if (slice.is_leaves()) {
    v1::HashLeavesResponse response;
    if (!call.take(response)) return false;
    result = leaves_result(response, slice, sent.front().is_zero);
  } else {
    v1::HashBatchResponse response;
    if (!call.take(response)) return false;
    if (response.packed_digests().size() != slice.item_count() * slice.item_output_size()) throw bad_response();
    result = {copy_of(bytes_of(response.packed_digests())), usage_of(response.usage()), nullptr};
  }
  sent.front().answer->set(std::move(result));
  sent.pop_front();
  const std::lock_guard lock(mutex_);
  backoff_.note_progress();
  return true;
}

void Stripes::recover(const Error& error, std::deque<Work>& sent) {
  std::unique_lock lock(mutex_);
  const bool is_out_of_patience = error.kind() == ErrorKind::kUnavailable;
  if (const std::optional<std::chrono::milliseconds> pause = backoff_.pause_after(error)) {
    for (; !sent.empty(); sent.pop_back()) queue_.push_front(std::move(sent.back()));
    start_streams(connections_.size());  // some may lead to another daemon
    changed_.notify_all();
    for (auto left = *pause; left > 0ms && !runtime_.is_cancelled; left -= kInterruptInterval)
      changed_.wait_for(lock, std::min(left, kInterruptInterval), [&] { return stopping_; });
    return;
  }
  for (; is_out_of_patience && !queue_.empty(); queue_.pop_front()) sent.push_back(std::move(queue_.front()));
  backoff_.note_progress();  // later work gets its own time
  lock.unlock();
  for (const Work& failed : sent) failed.answer->set({.error = std::make_exception_ptr(error)});
}

}  // namespace hopsum::remote
