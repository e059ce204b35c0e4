#pragma once

#include "remote/connection.h"

namespace hopsum::remote {

// One message over one Hash call. Holes and leaves of zeros travel as runs.
class HashStream : public MessageSink {
 public:
  HashStream(const Connection& connection, const Parameters& parameters, uint64_t zero_limit,
             std::atomic<uint64_t>& progress);

  void absorb(Range range) override;
  HashOutput finish() override;

  // Any other part, which stands for `size` bytes of the message.
  void send(const v1::HashRequest& part, uint64_t size);

 private:
  void send_piece(const Range& piece);
  bool add_zeros(uint64_t count);
  void send_zeros();

  RawCall call_;
  SendBuffers buffers_;
  Parameters parameters_;
  std::atomic<uint64_t>& progress_;
  uint64_t size_ = 0, unsent_zeros_ = 0, zeros_allowed_;
};

}  // namespace hopsum::remote
