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

// Throws if the work has been cancelled. Every wait for a daemon calls one at this interval.
using Interrupt = std::function<void()>;
inline constexpr std::chrono::milliseconds kInterruptInterval{50};

// gRPC or the network ended the call, and the daemon itself said nothing.
struct CallDropped : Error {
  using Error::Error;
};

// One socket to one daemon. gRPC opens it on first use, and again whenever it is lost.
struct Connection {
  Connection(const std::string& address, const ClientOptions& options, Interrupt check_running = [] {});

  // Waits until `socket` is ready for these events of poll(2). False if that takes longer than `limit`.
  bool wait_for(int socket, short events, std::chrono::milliseconds limit) const;

  Interrupt check_running;
  std::string address, token, socket_path;
  std::string rate;  // the metadata that limits its calls' reading, if any
  bool uses_tls = false;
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

  // Lets `check` cancel this call, as the connection's own check can.
  void interrupt_by(Interrupt check) { check_ = std::move(check); }

  bool has_response() const { return !responses_.empty(); }
  bool has_ended() const { return ended_; }
  bool can_write() const { return !writing_ && !broken_ && !ended_; }

  // These wait for the write before, and throw if the call has ended.
  void write(const grpc::ByteBuffer& request);
  void write(const google::protobuf::MessageLite& request);
  void close();
  void write_last(const google::protobuf::MessageLite& request);

  // Waits for one thing to happen: a write done, a response, or the end.
  void wait(Deadline deadline = Deadline::max());

  // Takes a response that has arrived, if any.
  bool take(google::protobuf::MessageLite& response);

  // Waits for a response. If the call ends instead, it returns false for OK and throws for any other status.
  bool read(google::protobuf::MessageLite& response);

  // Closes this side, and waits for the call's only response and its status.
  void finish_with(google::protobuf::MessageLite& response);

  // For a call that has ended too soon. The error is ErrorKind::kUnavailable if hash.proto's rule says to try again.
  [[noreturn]] void throw_status() const;

 private:
  bool handle_next_event(Deadline deadline);
  void watch_for_frozen_daemon();

  const Connection& connection_;
  grpc::ClientContext context_;
  grpc::CompletionQueue queue_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::ByteBuffer incoming_;
  std::deque<grpc::ByteBuffer> responses_;
  grpc::Status status_;
  Interrupt check_;
  std::chrono::steady_clock::time_point last_look_ = std::chrono::steady_clock::now();
  int seconds_full_ = 0;
  bool writing_ = true, reading_ = true, broken_ = false, finishing_ = false, ended_ = false;
};

// Lets gRPC send the bytes without copying them. It keeps `owner` alive until they are sent.
grpc::Slice slice_over(ByteView bytes, std::shared_ptr<const void> owner);

// Copies the range into a buffer, which returns to the pool once gRPC has sent it.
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
