#include "remote/hash_stream.h"

#include "core/sponges.h"

namespace hopsum::remote {
namespace {

// So that the daemon hashes one run while the next is looked for.
constexpr uint64_t kMaxUnsentZeros = uint64_t{256} << 20;

}  // namespace

HashStream::HashStream(const Connection& connection, const Parameters& parameters, uint64_t zero_limit,
                       BufferPool& buffers)
    : call_(connection, "Hash"), buffers_(buffers), zeros_allowed_(zero_limit) {
  v1::HashRequest header;
  *header.mutable_header() = function_of(parameters);
  call_.write(header);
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
    call_.write(make_request(field_prefix(v1::HashRequest::kDataFieldNumber, run.size()), {&run, 1}));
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
  call_.write(part);
}

void HashStream::send(const v1::HashRequest& part, uint64_t size) {
  send_zeros();
  call_.write(part);
  size_ += size;
}

HashOutput HashStream::finish(const Parameters& parameters, Usage /*the daemon has its own*/) {
  v1::HashRequest end;
  end.mutable_end()->set_total_bytes(static_cast<int64_t>(size_));
  send(end, 0);
  v1::HashResponse response;
  call_.finish_with(response);
  return digest_of(response, parameters);
}

}  // namespace hopsum::remote
