#include "remote/connection.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/security/credentials.h>
#include <poll.h>

#include <algorithm>

#include "remote/sockets.h"
#include "support/address.h"

namespace hopsum::remote {
namespace {

// Their addresses are the completion queue's tags.
char wrote, received, finished;

bool needs_tls(const Address& address, const ClientOptions& options) {
  const bool asked = !options.tls_ca.empty() || !options.tls_cert.empty();
  const bool guards_token = !options.token.empty() && !address.stays_on_this_machine;
  return address.socket_path.empty() && (asked || guards_token);
}

}  // namespace

Connection::Connection(const std::string& address, const ClientOptions& options, Interrupt check_running)
    : check_running(std::move(check_running)), address(address), token(options.token) {
  const Address parsed = Address::parse(address);
  check_default_socket_folder(parsed);
  socket_path = parsed.socket_path;
  uses_tls = needs_tls(parsed, options);
  grpc::ChannelArguments arguments;
  // Otherwise gRPC would share one socket among all channels to a daemon.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Its own retries would keep copies of what was sent. Ours read the range again.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);  // which is how long connecting may take
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 5000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (parsed.stays_on_this_machine) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetMaxReceiveMessageSize(16 << 20);
  const auto credentials =
      uses_tls ? grpc::SslCredentials({read_pem(options.tls_ca), read_pem(options.tls_key), read_pem(options.tls_cert)})
               : grpc::InsecureChannelCredentials();
  channel = grpc::CreateCustomChannel(parsed.target, credentials, arguments);
}

bool Connection::wait_for(int socket, short events, std::chrono::milliseconds limit) const {
  for (pollfd wanted{socket, events, 0}; limit.count() > 0; limit -= kInterruptInterval) {
    check_running();
    if (poll(&wanted, 1, static_cast<int>(std::min(limit, kInterruptInterval).count())) > 0) return true;
  }
  return false;
}

RawCall::RawCall(const Connection& connection, const char* method, Deadline deadline) : connection_(connection) {
  context_.set_deadline(deadline);
  if (!connection.token.empty()) context_.AddMetadata("authorization", "Bearer " + connection.token);
  if (!connection.rate.empty()) context_.AddMetadata(wire::kRateKey, connection.rate);
  stream_ = grpc::GenericStub(connection.channel)
                .PrepareCall(&context_, std::string("/hopsum.v1.HashService/") + method, &queue_);
  stream_->StartCall(&wrote);
  stream_->Read(&incoming_, &received);
}

RawCall::~RawCall() {
  if (!ended_) context_.TryCancel();
  while (!ended_) {
    if (handle_next_event(std::chrono::system_clock::now() + kInterruptInterval)) continue;
    try {
      connection_.check_running();
    } catch (const Error&) {
      shut_full_sockets(connection_);  // all of the engine's calls are ending
    }
  }
}

void RawCall::write(const grpc::ByteBuffer& request) {
  if (request.Length() > wire::kMaxRequestSize)
    throw Error(ErrorKind::kLimit,
                "over the limit of " + std::to_string(wire::kMaxRequestSize) + " bytes in a request");
  while (!can_write() && !ended_) wait();
  if (ended_) throw_status();
  writing_ = true;
  stream_->Write(request, &wrote);
}

void RawCall::write(const google::protobuf::MessageLite& request) {
  write(make_request(request.SerializeAsString(), {}));
}

void RawCall::close() {
  while (writing_) wait();
  if (!can_write()) return;
  writing_ = broken_ = true;
  stream_->WritesDone(&wrote);
}

void RawCall::write_last(const google::protobuf::MessageLite& request) {
  write(request);
  close();
}

void RawCall::throw_status() const {
  if (status_.ok()) throw bad_response();
  const std::string daemon = "the daemon at " + connection_.address;
  const auto details = context_.GetServerTrailingMetadata().find(wire::kFailureKey);
  const bool is_daemons_own = details != context_.GetServerTrailingMetadata().end();
  const grpc::StatusCode code = status_.error_code();
  using enum grpc::StatusCode;
  if (code == UNIMPLEMENTED) throw Error(kind_of(code), daemon + " is too old for this; upgrade it");
  // Only a greeting has a deadline.
  constexpr std::array kDropped{UNAVAILABLE, CANCELLED, UNKNOWN, INTERNAL, RESOURCE_EXHAUSTED, DEADLINE_EXCEEDED};
  if (!is_daemons_own && std::ranges::count(kDropped, code) > 0)
    throw CallDropped(ErrorKind::kUnavailable, daemon + ": " + status_.error_message());

  v1::Failure failure;
  if (is_daemons_own && !failure.ParseFromString(std::string(details->second.data(), details->second.size())))
    throw bad_response();
  const Error error(kind_of(code), status_.error_message(), failure.remedy());
  throw code == UNAVAILABLE || code == UNAUTHENTICATED ? error.about(daemon) : error;
}

void RawCall::wait(Deadline deadline) {
  connection_.check_running();
  if (check_) check_();
  handle_next_event(std::min(deadline, std::chrono::system_clock::now() + kInterruptInterval));
}

bool RawCall::handle_next_event(Deadline deadline) {
  void* tag = nullptr;
  bool ok = false;
  if (ended_) return false;
  if (queue_.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) {
    watch_for_frozen_daemon();
    return false;
  }
  broken_ = broken_ || !ok;
  seconds_full_ = 0;
  if (tag == &wrote) writing_ = false;
  if (tag == &finished) ended_ = true;
  if (tag == &received) reading_ = ok;
  if (tag == &received && ok) {
    responses_.emplace_back().Swap(&incoming_);
    stream_->Read(&incoming_, &received);
  }
  if (!reading_ && !writing_ && !std::exchange(finishing_, true)) stream_->Finish(&status_, &finished);
  return true;
}

// gRPC's pings cannot close a socket that is full. On TCP, the kernel's own timeout does that.
void RawCall::watch_for_frozen_daemon() {
  constexpr int kFrozenSeconds = 15;
  const auto now = std::chrono::steady_clock::now();
  if (!writing_ || connection_.socket_path.empty() || now < last_look_ + std::chrono::seconds(1)) return;
  last_look_ = now;
  seconds_full_ = full_sockets(connection_).empty() ? 0 : seconds_full_ + 1;
  if (seconds_full_ >= kFrozenSeconds) shut_full_sockets(connection_);
}

bool RawCall::take(google::protobuf::MessageLite& response) {
  if (responses_.empty()) return false;
  const bool parsed =
      grpc::SerializationTraits<google::protobuf::MessageLite>::Deserialize(&responses_.front(), &response).ok();
  responses_.pop_front();
  if (!parsed) throw bad_response();
  return true;
}

bool RawCall::read(google::protobuf::MessageLite& response) {
  while (responses_.empty() && !ended_) wait();
  if (take(response)) return true;
  if (!status_.ok()) throw_status();
  return false;
}

void RawCall::finish_with(google::protobuf::MessageLite& response) {
  close();
  if (!read(response) || read(response)) throw bad_response();
}

grpc::Slice slice_over(ByteView bytes, std::shared_ptr<const void> owner) {
  using Owner = std::shared_ptr<const void>;
  return {const_cast<uint8_t*>(bytes.data()), bytes.size(), [](void* held) { delete static_cast<Owner*>(held); },
          new Owner(std::move(owner))};
}

grpc::Slice slice_of(const Range& range, BufferPool& buffers) {
  const BufferPool::Lent lent = buffers.lend(range.size);
  if (range.size > 0) range.read(lent->data());
  return slice_over(lent->first(range.size), lent);
}

std::string field_prefix(int field, size_t size) {
  using google::protobuf::io::CodedOutputStream;
  std::array<uint8_t, 16> prefix{};
  uint8_t* end =
      CodedOutputStream::WriteVarint64ToArray(size, CodedOutputStream::WriteTagToArray(field << 3 | 2, prefix.data()));
  return {prefix.data(), end};
}

grpc::ByteBuffer make_request(const std::string& prefix, std::span<const grpc::Slice> payload) {
  std::vector<grpc::Slice> slices{grpc::Slice(prefix)};
  slices.insert(slices.end(), payload.begin(), payload.end());
  return {slices.data(), slices.size()};
}

ErrorKind kind_of(int status_code) {
  switch (status_code) {
    case grpc::StatusCode::INVALID_ARGUMENT:
    case grpc::StatusCode::UNIMPLEMENTED:
      return ErrorKind::kInvalidArgument;
    case grpc::StatusCode::NOT_FOUND:
      return ErrorKind::kNotFound;
    case grpc::StatusCode::PERMISSION_DENIED:
    case grpc::StatusCode::UNAUTHENTICATED:
      return ErrorKind::kPermissionDenied;
    case grpc::StatusCode::RESOURCE_EXHAUSTED:
      return ErrorKind::kLimit;
    case grpc::StatusCode::FAILED_PRECONDITION:
      return ErrorKind::kChanged;
    case grpc::StatusCode::UNAVAILABLE:
      return ErrorKind::kUnavailable;
    default:
      return ErrorKind::kIo;
  }
}

v1::Function function_of(const Parameters& parameters) {
  v1::Function function;
  for (const OutputPart& part : members_of(parameters.algorithm)) {
    const auto algorithm = static_cast<v1::Algorithm>(part.algorithm.id);
    part.offset == 0 ? function.set_algorithm(algorithm) : function.add_also(algorithm);
  }
  function.set_output_bytes(static_cast<int64_t>(parameters.length));
  function.set_customization(chars_of(parameters.customization));
  if (parameters.domain) function.set_domain(*parameters.domain);
  return function;
}

Usage usage_of(const google::protobuf::RepeatedPtrField<v1::BackendUsage>& usage) {
  Usage total;
  for (const v1::BackendUsage& entry : usage) total[entry.backend()] += entry.input_bytes();
  return total;
}

HashOutput digest_of(const v1::HashResponse& response, const Parameters& parameters) {
  if (response.digest().size() != parameters.length) throw bad_response();
  return HashOutput::of(copy_of(bytes_of(response.digest())), response.total_bytes(), usage_of(response.usage()));
}

Error error_of(const v1::Failure& failure) { return {kind_of(failure.code()), failure.message(), failure.remedy()}; }

Error bad_response() { return {ErrorKind::kUnavailable, "the daemon's answer does not fit the request"}; }

}  // namespace hopsum::remote
