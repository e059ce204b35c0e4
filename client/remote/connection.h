#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>

#include <deque>

#include "conversions.h"
#include "engine/runtime.h"
#include "hopsum/client.h"

namespace hopsum::remote {

// Throws if the work that is waiting has been called off.
using Interrupt = std::function<void()>;

// One socket to one daemon. gRPC opens it on first use, and again whenever it is lost.
struct Connection {
  Connection(const std::string& address, const ClientOptions& options);

  Error error_of(const grpc::Status& status) const;

  // Once it is connected, and before bulk data. A Unix socket's default buffer holds only a fifth of a request.
  void widen_socket() const;

  std::string address, token, socket_path;
  std::string descriptor_suffix, descriptor_socket;  // if it has one that this process can use
  std::shared_ptr<grpc::Channel> channel;
};

// One call of any kind, with unparsed messages, driven by one thread. Destroying it unfinished cancels it.
class RawCall {
 public:
  using Deadline = std::chrono::system_clock::time_point;

  RawCall(const Connection& connection, const char* method, Deadline deadline = Deadline::max());
  RawCall(const RawCall&) = delete;
  RawCall& operator=(const RawCall&) = delete;
  ~RawCall();

  // It is asked about ten times a second, while the call is waited for.
  void interrupt_by(Interrupt check) { check_ = std::move(check); }

  bool has_response() const { return !responses_.empty(); }
  bool has_ended() const { return ended_; }
  bool can_write() const { return !writing_ && !broken_ && !ended_; }

  // These wait for the write before, and throw if the call has ended.
  void write(const grpc::ByteBuffer& request);
  void write(const google::protobuf::MessageLite& request);
  void close();

  // Waits for one thing to happen: a write done, a response, or the end.
  void wait(Deadline deadline = Deadline::max());

  // Takes a response that has arrived, if any.
  bool take(google::protobuf::MessageLite& response);

  // Waits for a response. False if the call ends well instead; throws if it ends badly.
  bool read(google::protobuf::MessageLite& response);

  // Closes, and waits for the call's only response and a good end.
  void finish_with(google::protobuf::MessageLite& response);

  const grpc::Status& status() const { return status_; }  // once it has ended

 private:
  void wait_to_write();

  const Connection& connection_;
  grpc::ClientContext context_;
  grpc::CompletionQueue queue_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::ByteBuffer incoming_;
  std::deque<grpc::ByteBuffer> responses_;
  grpc::Status status_;
  Interrupt check_;
  bool writing_ = true, reading_ = true, broken_ = false, finishing_ = false, ended_ = false;
};

// Bytes that gRPC sends from where they lie. It lets go of `owner` when it has.
grpc::Slice slice_over(ByteView bytes, std::shared_ptr<const void> owner);

// A copy of the range that gRPC can send from, and gives back to the pool when it has.
grpc::Slice slice_of(const Range& range, BufferPool& buffers);

// The start of a length-delimited field, whose `size` bytes follow.
std::string field_prefix(int field, size_t size);

// `prefix`, and then `payload` without a copy.
grpc::ByteBuffer make_request(const std::string& prefix, std::span<const grpc::Slice> payload);

ErrorKind kind_of(int status_code);
v1::Function function_of(const Parameters& parameters);
Usage usage_of(const google::protobuf::RepeatedPtrField<v1::BackendUsage>& usage);
HashOutput digest_of(const v1::HashResponse& response, const Parameters& parameters);
Error error_of(const v1::Failure& failure);
Error bad_response();

}  // namespace hopsum::remote
