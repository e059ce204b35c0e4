#pragma once

#include "remote/connection.h"

namespace hopsum::remote {

// One message over one Hash call. Holes and leaves of zeros travel as runs.
class HashStream : public FinalNode {
 public:
  HashStream(const Connection& connection, const Parameters& parameters, uint64_t zero_limit, BufferPool& buffers);

  void on_bytes(ByteView bytes) override;
  HashOutput finish(const Parameters& parameters, Usage /*the daemon has its own*/) override;

  // Any other part, which stands for `size` bytes of the message.
  void send(const v1::HashRequest& part, uint64_t size);

 private:
  void send_zeros();

  RawCall call_;
  BufferPool& buffers_;
  uint64_t size_ = 0, unsent_zeros_ = 0, zeros_allowed_;
};

}  // namespace hopsum::remote
