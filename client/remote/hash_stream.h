#pragma once

#include "remote/retry.h"

namespace hopsum::remote {

// One message over one Hash call. Holes and leaves of zeros travel as runs.
class HashStream : public FinalNode {
 public:
  HashStream(const Connection& connection, const Parameters& parameters, uint64_t zero_limit, BufferPool& buffers);

  // This form keeps its requests, up to a limit, so that it can start over on another daemon.
  HashStream(Fleet& fleet, const Parameters& parameters, uint64_t zero_limit, BufferPool& buffers);

  void on_bytes(ByteView bytes) override;
  HashOutput finish(const Parameters& parameters, Usage /*the daemon has its own*/) override;

  // Any other part, which stands for `size` bytes of the message.
  void send(const v1::HashRequest& part, uint64_t size);

 private:
  void send_header(const Parameters& parameters);
  void send_zeros();
  void write(const grpc::ByteBuffer& request);
  void run_with_retries(const std::function<void()>& step);

  std::optional<Retry> retry_;
  std::optional<RawCall> call_;
  BufferPool& buffers_;
  std::vector<grpc::ByteBuffer> kept_;
  uint64_t size_ = 0, unsent_zeros_ = 0, zeros_allowed_, kept_size_ = 0, most_kept_ = 0;
};

}  // namespace hopsum::remote
