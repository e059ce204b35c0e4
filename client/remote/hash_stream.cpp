#include "remote/hash_stream.h"

#include "core/sponges.h"

namespace hopsum::remote {

HashStream::HashStream(const Connection& connection, const Parameters& parameters, uint64_t zero_limit,
                       std::atomic<uint64_t>& progress)
    : call_(connection, "Hash"), parameters_(parameters), progress_(progress), zeros_allowed_(zero_limit) {
  v1::HashRequest header;
  *header.mutable_header() = function_of(parameters);
  call_.write(header);
}

void HashStream::absorb(Range range) {
  size_ += range.size;
  for (Extent extent{false, 0}; range.size > 0;) {
    if (extent.end <= range.offset) extent = range.source->extent_at(range.offset);
    const uint64_t in_extent = std::min(range.size, extent.end - range.offset);
    const bool skipped = extent.is_hole && add_zeros(in_extent);
    const Range piece = range.take(skipped ? in_extent : std::min<uint64_t>(in_extent, kSliceSize));
    if (!skipped) send_piece(piece);
    progress_ += piece.size;
  }
}

void HashStream::send_piece(const Range& piece) {
  const SendBuffers::Lent data = buffers_.lend(piece.size);
  piece.read(data.bytes.data());
  size_t begin = 0;
  const auto send_data = [&](size_t end) {
    if (end == begin) return;
    send_zeros();
    const grpc::Slice run = data.slice.sub(begin, end);
    call_.write(make_request(field_prefix(v1::HashRequest::kDataFieldNumber, run.size()), {&run, 1}));
  };
  for (size_t offset = 0; offset + kChunkSize <= piece.size && zeros_allowed_ >= kChunkSize; offset += kChunkSize) {
    if (!is_zero_leaf(&data.bytes[offset])) continue;
    send_data(offset);
    add_zeros(kChunkSize);
    begin = offset + kChunkSize;
  }
  send_data(piece.size);
}

// Past the daemon's limit, zeros go as data.
bool HashStream::add_zeros(uint64_t count) {
  if (count > zeros_allowed_) return false;
  zeros_allowed_ -= count;
  unsent_zeros_ += count;
  return true;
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

HashOutput HashStream::finish() {
  v1::HashRequest end;
  end.mutable_end()->set_total_bytes(static_cast<int64_t>(size_));
  send(end, 0);
  v1::HashResponse response;
  call_.finish_with(response);
  return digest_of(response, parameters_);
}

}  // namespace hopsum::remote
