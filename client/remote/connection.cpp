#include "remote/connection.h"

#include <absl/strings/match.h>
#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/security/credentials.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <filesystem>

#include "support/address.h"

namespace hopsum::remote {
namespace {

// Their addresses are the completion queue's tags.
char wrote, received, finished;

std::shared_ptr<grpc::ChannelCredentials> credentials_for(const Address& address, const ClientOptions& options) {
  const bool asked = !options.tls_ca.empty() || !options.tls_cert.empty();
  const bool guards_token = !options.token.empty() && !address.stays_on_this_machine;
  if (!address.socket_path.empty() || !(asked || guards_token)) return grpc::InsecureChannelCredentials();
  return grpc::SslCredentials({read_pem(options.tls_ca), read_pem(options.tls_key), read_pem(options.tls_cert)});
}

// When its buffers are nearly full, the daemon's gRPC resets calls itself, with the status of what can never fit.
bool was_shed(const grpc::Status& status) {
  return status.error_code() == grpc::StatusCode::RESOURCE_EXHAUSTED &&
         (absl::StrContains(status.error_message(), "Received RST_STREAM") || status.error_message() == "Buffers full");
}

}  // namespace

Connection::Connection(const std::string& address, const ClientOptions& options)
    : address(address), token(options.token) {
  const Address parsed = Address::parse(address);
  check_default_socket_folder(parsed);
  socket_path = parsed.socket_path;
  grpc::ChannelArguments arguments;
  // Or gRPC would share one socket among all channels to a daemon.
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
  channel = grpc::CreateCustomChannel(parsed.target, credentials_for(parsed, options), arguments);
}

Error Connection::error_of(const grpc::Status& status) const {
  if (was_shed(status))
    return {ErrorKind::kUnavailable, "the daemon at " + address + ": it is busy, with its buffers full"};
  const ErrorKind kind = kind_of(status.error_code());
  if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED)
    return {kind, "the daemon at " + address + " is too old for this; upgrade it"};
  const bool about_daemon = kind == ErrorKind::kUnavailable || status.error_code() == grpc::StatusCode::UNAUTHENTICATED;
  return {kind, (about_daemon ? "the daemon at " + address + ": " : "") + status.error_message()};
}

// gRPC has no public way to set a send buffer or to name its socket, so the socket is found by its peer.
void Connection::widen_socket() const {
  constexpr int kSendBufferSize = 1 << 20;
  if (socket_path.empty()) return;
  std::error_code no_proc;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator("/proc/self/fd", no_proc)) {
    const int descriptor = std::stoi(entry.path().filename());
    sockaddr_un peer{};
    socklen_t size = sizeof peer - 1;
    if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &size) == 0 && peer.sun_family == AF_UNIX &&
        std::filesystem::path(peer.sun_path).filename() == std::filesystem::path(socket_path).filename()) {
      setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &kSendBufferSize, sizeof kSendBufferSize);
    }
  }
}

RawCall::RawCall(const Connection& connection, const char* method, Deadline deadline) : connection_(connection) {
  context_.set_deadline(deadline);
  if (!connection.token.empty()) context_.AddMetadata("authorization", "Bearer " + connection.token);
  stream_ = grpc::GenericStub(connection.channel)
                .PrepareCall(&context_, std::string("/hopsum.v1.HashService/") + method, &queue_);
  stream_->StartCall(&wrote);
  stream_->Read(&incoming_, &received);
}

RawCall::~RawCall() {
  check_ = nullptr;
  if (!ended_) context_.TryCancel();
  while (!ended_) wait();
}

void RawCall::write(const grpc::ByteBuffer& request) {
  wait_to_write();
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

void RawCall::wait_to_write() {
  while (!can_write() && !ended_) wait();
  if (ended_) throw status_.ok() ? bad_response() : connection_.error_of(status_);
}

void RawCall::wait(Deadline deadline) {
  if (check_) {
    check_();
    deadline = std::min(deadline, std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  }
  void* tag = nullptr;
  bool ok = false;
  if (ended_ || queue_.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) return;
  broken_ = broken_ || !ok;
  if (tag == &wrote) writing_ = false;
  if (tag == &finished) ended_ = true;
  if (tag == &received) reading_ = ok;
  if (tag == &received && ok) {
    responses_.emplace_back().Swap(&incoming_);
    stream_->Read(&incoming_, &received);
  }
  if (!reading_ && !writing_ && !std::exchange(finishing_, true)) stream_->Finish(&status_, &finished);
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
  if (!status_.ok()) throw connection_.error_of(status_);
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
    case grpc::StatusCode::DATA_LOSS:
      return ErrorKind::kIo;
    default:
      return ErrorKind::kUnavailable;
  }
}

v1::Function function_of(const Parameters& parameters) {
  v1::Function function;
  function.set_algorithm(static_cast<v1::Algorithm>(parameters.algorithm.id));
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
