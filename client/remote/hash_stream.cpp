#include "remote/hash_stream.h"

#include "core/sponges.h"

namespace hopsum::remote {
namespace {

// A long run of zeros is sent in parts, so that the daemon hashes one while the client looks for more.
constexpr uint64_t kMaxUnsentZeros = uint64_t{256} << 20;

// How much of what was sent is kept for a retry. It is more than can be in flight when a busy daemon refuses the call.
constexpr uint64_t kMostKept = uint64_t{17} << 20, kMostKeptIfFar = uint64_t{64} << 20;

}  // namespace

HashStream::HashStream(const Connection& connection, const Parameters& parameters, uint64_t zero_limit,
                       BufferPool& buffers)
    : call_(std::in_place, connection, "Hash"), buffers_(buffers), zeros_allowed_(zero_limit) {
  send_header(parameters);
}

HashStream::HashStream(Fleet& fleet, const Parameters& parameters, uint64_t zero_limit, BufferPool& buffers)
    : retry_(std::in_place, fleet),
      call_(std::in_place, retry_->daemon(), "Hash"),
      buffers_(buffers),
      zeros_allowed_(zero_limit),
      most_kept_(fleet.distance.is_far() ? kMostKeptIfFar : kMostKept) {
  send_header(parameters);
}

void HashStream::send_header(const Parameters& parameters) {
  v1::HashRequest header;
  *header.mutable_header() = function_of(parameters);
  send(header, 0);
}

void HashStream::write(const grpc::ByteBuffer& request) {
  run_with_retries([&] { call_->write(request); });
  // A short request may hold a whole buffer of the pool's.
  kept_size_ += std::max<uint64_t>(request.Length(), 32 << 10);
  if (kept_size_ > most_kept_) retry_.reset();
  retry_ ? kept_.push_back(request) : kept_.clear();
}

void HashStream::run_with_retries(const std::function<void()>& step) {
  try {
    if (!retry_) return step();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable) throw;
    throw Error(error.kind(), std::string(error.what()) + "; too much had been sent on one stream to send it again");
  }
  bool is_first = true;
  retry_->run([&](const Connection& daemon) {
    if (!std::exchange(is_first, false)) {
      call_.emplace(daemon, "Hash");
      for (const grpc::ByteBuffer& request : kept_) call_->write(request);
    }
    step();
  });
}

// Past the daemon's limit, zeros go as data.
void HashStream::on_bytes(ByteView bytes) {
  for (; bytes.size() > kSliceSize; bytes = bytes.subspan(kSliceSize)) on_bytes(bytes.first(kSliceSize));
  size_ += bytes.size();
  size_t begin = 0;
  const auto send_data = [&](size_t end) {
    if (end == begin) return;
    send_zeros();
    const grpc::Slice run = slice_of(range_over(bytes.first(end).subspan(begin)), buffers_);
    write(make_request(field_prefix(v1::HashRequest::kDataFieldNumber, run.size()), {&run, 1}));
  };
  for (size_t offset = 0; offset + kChunkSize <= bytes.size() && zeros_allowed_ >= kChunkSize; offset += kChunkSize) {
    if (!is_zero_leaf(&bytes[offset])) continue;
    send_data(offset);
    zeros_allowed_ -= kChunkSize;
    unsent_zeros_ += kChunkSize;
    begin = offset + kChunkSize;
  }
  send_data(bytes.size());
  if (unsent_zeros_ >= kMaxUnsentZeros) send_zeros();
}

void HashStream::send_zeros() {
  if (unsent_zeros_ == 0) return;
  v1::HashRequest part;
  part.set_zero_bytes(static_cast<int64_t>(std::exchange(unsent_zeros_, 0)));
  write(make_request(part.SerializeAsString(), {}));
}

void HashStream::send(const v1::HashRequest& part, uint64_t size) {
  send_zeros();
  write(make_request(part.SerializeAsString(), {}));
  size_ += size;
}

HashOutput HashStream::finish(const Parameters& parameters, Usage /*the daemon has its own*/) {
  v1::HashRequest end;
  end.mutable_end()->set_total_bytes(static_cast<int64_t>(size_));
  send(end, 0);
  v1::HashResponse response;
  run_with_retries([&] { call_->finish_with(response); });
  return digest_of(response, parameters);
}

}  // namespace hopsum::remote
