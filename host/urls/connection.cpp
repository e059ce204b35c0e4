#include "urls/connection.h"

#include <aws/common/string.h>
#include <aws/http/connection.h>
#include <aws/io/host_resolver.h>
#include <aws/io/socket.h>
#include <aws/io/tls_channel_handler.h>

#include <algorithm>

#include "engine/slice.h"
#include "support/ascii.h"
#include "urls/open_end.h"

namespace hopsum::urls {
namespace {

// So much of a body may come before it is asked for, and the library holds up to the second amount besides.
constexpr size_t kEarlyBytes = size_t{32} << 10, kLibraryBuffer = size_t{512} << 10;

constexpr size_t kMaxHeaders = 1000;

Connection& connection_at(void* user_data) { return *static_cast<Connection*>(user_data); }

bool is_lasting_error(int error) {
  const bool is_cut = error == AWS_IO_TLS_NEGOTIATION_TIMEOUT || error == AWS_IO_TLS_ERROR_READ_FAILURE ||
                      error == AWS_IO_TLS_ERROR_WRITE_FAILURE || error == AWS_IO_TLS_ALERT_NOT_GRACEFUL ||
                      error == AWS_IO_TLS_CLOSED_ABORT || error == AWS_IO_TLS_CLOSED_GRACEFUL;
  return (aws_error_code_is_tls(error) && !is_cut) || error == AWS_IO_DNS_INVALID_NAME ||
         error == AWS_ERROR_MALFORMED_INPUT_STRING || error == AWS_ERROR_HTTP_PROTOCOL_ERROR;
}

}  // namespace

void Waiting::check_wanted() const {
  engine->check_not_cancelled();
  if (stop != nullptr && *stop) std::rethrow_exception(cancellation());
}

std::shared_ptr<Connection> Connection::open(const Url& url, aws_tls_ctx* tls, const Waiting& waiting,
                                             bool is_open_ended) {
  const auto made = std::make_shared<Connection>();
  made->host_ = url.bare_host();
  made->is_secure_ = tls != nullptr;
  made->is_open_ended_ = is_open_ended;
  made->self_ = made;
  std::shared_ptr<Connection> user(made.get(), [made](Connection* connection) { connection->close(); });
  made->connect(tls, url.port, waiting);
  return user;
}

void Connection::connect(aws_tls_ctx* tls, uint16_t port, const Waiting& waiting) {
  aws_socket_options socket{};
  socket.type = AWS_SOCKET_STREAM;
  socket.domain = AWS_SOCKET_IPV4;  // the address that is looked up decides
  socket.connect_timeout_ms = waiting.longest_silence.count();

  aws_tls_connection_options secure{};
  const std::shared_ptr<aws_tls_connection_options> cleaned(&secure, aws_tls_connection_options_clean_up);
  const aws_byte_cursor host = cursor_of(host_);
  if (tls != nullptr) {
    aws_tls_connection_options_init_from_ctx(&secure, tls);
    aws_tls_connection_options_set_server_name(&secure, aws_default_allocator(), &host);
    // After a bad certificate, the library waits for up to half a minute before it closes and reports.
    secure.user_data = this;
    secure.on_negotiation_result = [](aws_channel_handler*, aws_channel_slot*, int error, void* user_data) {
      Connection& self = connection_at(user_data);
      if (error != 0) self.update([&] { self.error_ = error; });
    };
  }

  // These are the addresses that are really used. A second look-up could give others.
  aws_host_resolution_config lookup{};
  lookup.impl_data = this;
  lookup.impl = [](aws_allocator* allocator, const aws_string* name, aws_array_list* found, void* user_data) {
    const int result = aws_default_dns_resolve(allocator, name, found, nullptr);
    Connection& self = connection_at(user_data);
    for (const aws_host_address& each : std::span(static_cast<aws_host_address*>(found->data), found->length)) {
      if (self.host_ == aws_string_c_str(name)) self.addresses_.emplace_back(aws_string_c_str(each.address));
    }
    return result;
  };

  const aws_http1_connection_options http1{kLibraryBuffer};
  aws_http_client_connection_options options{};
  options.self_size = sizeof options;
  options.allocator = aws_default_allocator();
  options.bootstrap = event_loops();
  options.host_name = host;
  options.port = port;
  options.socket_options = &socket;
  options.tls_options = tls != nullptr ? &secure : nullptr;
  options.proxy_ev_settings = &kProxyOfEnvironment;
  options.host_resolution_config = &lookup;
  options.http1_options = &http1;
  options.manual_window_management = true;
  options.initial_window_size = kEarlyBytes;
  options.user_data = this;
  options.on_setup = [](aws_http_connection* made, int error, void* self) {
    connection_at(self).on_connected(made, error);
  };
  options.on_shutdown = [](aws_http_connection*, int, void* self) { connection_at(self).on_closed(); };
  if (aws_http_client_connect(&options) != AWS_OP_SUCCESS) on_connected(nullptr, aws_last_error());

  Lock lock(mutex_);
  wait(lock, waiting, [&] { return connection_ != nullptr; });
  if (error_ == 0) return;
  const bool is_distrusted = aws_error_code_is_tls(error_) && is_lasting_error(error_);
  throw_failure((is_distrusted ? "no secure connection with a trusted certificate can be made to " : "cannot reach ") +
                host_);
}

void Connection::on_connected(aws_http_connection* connection, int error) {
  Lock lock(mutex_);
  if (connection == nullptr) {
    error_ = error != 0 ? error : AWS_ERROR_UNKNOWN;
    lock.unlock();
    return on_closed();
  }
  changed_.notify_all();
  if (is_open_ended_) add_endless_length(*connection);
  if (!is_abandoned_) connection_ = connection;
  if (is_abandoned_) aws_http_connection_release(connection);
}

void Connection::on_closed() {
  std::shared_ptr<Connection> last;
  update([&] { last = std::move(self_); });
}

// It waits a moment, so that a process that now exits does not free OpenSSL while the event loop says goodbye with it.
void Connection::close() {
  Lock lock(mutex_);
  is_abandoned_ = true;
  aws_http_connection* const connection = std::exchange(connection_, nullptr);
  if (connection == nullptr) return;
  lock.unlock();
  aws_http_connection_close(connection);
  aws_http_stream_release(stream_);
  aws_http_connection_release(connection);
  lock.lock();
  if (is_secure_) changed_.wait_for(lock, Waiting::kStep, [&] { return !self_; });
}

void Connection::update(const std::function<void()>& change) {
  const Lock lock(mutex_);
  change();
  changed_.notify_all();
}

// Or until there is an error, which a long silence is too.
void Connection::wait(Lock& lock, const Waiting& waiting, const std::function<bool()>& is_done) {
  std::chrono::milliseconds silence{};
  for (uint64_t heard = received_;
       !changed_.wait_for(lock, Waiting::kStep, [&] { return error_ != 0 || is_done(); });) {
    waiting.check_wanted();
    silence = heard == received_ ? silence + Waiting::kStep : std::chrono::milliseconds();
    heard = received_;
    if (silence >= waiting.longest_silence) error_ = AWS_IO_SOCKET_TIMEOUT;
  }
}

void Connection::throw_failure(const std::string& what) const {
  const std::string message = what + ": " + aws_error_str(error_);
  if (is_lasting_error(error_)) throw Error(ErrorKind::kIo, message);
  throw Transient(message);
}

Head Connection::send(aws_http_message& request, const Waiting& waiting) {
  aws_http_make_request_options options{};
  options.self_size = sizeof options;
  options.request = &request;
  options.user_data = this;
  options.on_response_headers = [](aws_http_stream*, aws_http_header_block block, const aws_http_header* headers,
                                   size_t count, void* self) {
    return block == AWS_HTTP_HEADER_BLOCK_MAIN ? connection_at(self).on_headers({headers, count}) : AWS_OP_SUCCESS;
  };
  options.on_response_header_block_done = [](aws_http_stream* stream, aws_http_header_block block, void* user_data) {
    Connection& self = connection_at(user_data);
    if (block != AWS_HTTP_HEADER_BLOCK_MAIN) return AWS_OP_SUCCESS;
    self.update(
        [&] { self.has_head_ = aws_http_stream_get_incoming_response_status(stream, &self.head_.status) == 0; });
    return AWS_OP_SUCCESS;
  };
  options.on_response_body = [](aws_http_stream*, const aws_byte_cursor* bytes, void* self) {
    connection_at(self).on_body({bytes->ptr, bytes->len});
    return AWS_OP_SUCCESS;
  };
  options.on_complete = [](aws_http_stream*, int error, void* user_data) {
    Connection& self = connection_at(user_data);
    self.update([&] {
      self.is_complete_ = true;
      if (self.error_ == 0) self.error_ = error != 0 || self.has_head_ ? error : AWS_ERROR_HTTP_CONNECTION_CLOSED;
    });
  };

  update([&] {
    has_head_ = is_complete_ = false;
    head_ = {};
    early_.clear();
  });
  taken_ = 0;
  allowed_ = kEarlyBytes;
  aws_http_stream_release(stream_);
  stream_ = aws_http_connection_make_request(connection_, &options);
  if (stream_ == nullptr || aws_http_stream_activate(stream_) != AWS_OP_SUCCESS)
    update([&] { error_ = aws_last_error(); });
  Lock lock(mutex_);
  wait(lock, waiting, [&] { return has_head_; });
  if (!has_head_) throw_failure("there is no reply from " + host_);
  return std::move(head_);
}

int Connection::on_headers(std::span<const aws_http_header> headers) {
  const Lock lock(mutex_);
  for (const aws_http_header& header : headers) {
    if (!is_open_ended_ || text_of(header.value) != kEndlessLength)
      head_.headers.emplace_back(to_lower(text_of(header.name)), text_of(header.value));
  }
  return head_.headers.size() > kMaxHeaders ? aws_raise_error(AWS_ERROR_HTTP_PROTOCOL_ERROR) : AWS_OP_SUCCESS;
}

void Connection::on_body(ByteView bytes) {
  const Lock lock(mutex_);
  received_ += bytes.size();
  const size_t count = std::min(bytes.size(), room_.size());
  std::copy_n(bytes.data(), count, room_.data());
  room_ = room_.subspan(count);
  early_.insert(early_.end(), bytes.begin() + static_cast<ptrdiff_t>(count), bytes.end());
  if (count > 0 && room_.empty()) changed_.notify_all();
}

size_t Connection::read(MutableBytes into, const Waiting& waiting) {
  Lock lock(mutex_);
  const size_t early = std::min(into.size(), early_.size());
  std::copy_n(early_.begin(), early, into.begin());
  early_.erase(early_.begin(), early_.begin() + static_cast<ptrdiff_t>(early));
  room_ = into.subspan(early);
  // One byte more, without which the library would not go on to the end of a body in chunks.
  if (const uint64_t needed = taken_ + into.size() + 1; needed > allowed_ && !is_complete_) {
    lock.unlock();
    aws_http_stream_update_window(stream_, needed - allowed_);
    allowed_ = needed;
    lock.lock();
  }
  try {
    wait(lock, waiting, [&] { return room_.empty() || is_complete_; });
  } catch (...) {
    room_ = {};
    error_ = AWS_ERROR_HTTP_STREAM_HAS_COMPLETED;
    throw;
  }
  const size_t count = into.size() - std::exchange(room_, {}).size();
  taken_ += count;
  const bool has_ended =
      error_ == 0 || (is_open_ended_ && (error_ == AWS_ERROR_HTTP_CONNECTION_CLOSED || error_ == AWS_IO_SOCKET_CLOSED));
  if (count == 0 && !has_ended) throw_failure("the reply from " + host_ + " was cut short");
  return count;
}

bool Connection::can_be_used_again() {
  Lock lock(mutex_);
  if (!is_complete_ || error_ != 0) return false;
  lock.unlock();
  return aws_http_connection_new_requests_allowed(connection_);
}

Server Connection::server() const { return {is_secure_, addresses_.empty() ? look_up(host_) : addresses_}; }

}  // namespace hopsum::urls
