#pragma once

#include <condition_variable>
#include <mutex>

#include "hopsum/engine.h"
#include "urls/aws.h"
#include "urls/redirects.h"
#include "urls/reply.h"

struct aws_http_connection;

namespace hopsum::urls {

// How long to wait for a server.
struct Waiting {
  static constexpr std::chrono::milliseconds kStep{50};

  // Throws once the work is no longer wanted.
  void check_wanted() const;

  const Engine* engine;
  std::chrono::milliseconds longest_silence;
  const std::atomic<bool>* stop = nullptr;
};

// One HTTP/1.1 connection, for one request and one thread at a time. Its methods block, and throw Transient if it is
// lost. The server can send only a little more than is being read.
class Connection {
 public:
  // `tls` is null for http. It is closed when the last copy of the result goes. With `is_open_ended`, it serves
  // one reply, whose body ends with the connection. On any other connection, such a body is lost.
  static std::shared_ptr<Connection> open(const Url& url, aws_tls_ctx* tls, const Waiting& waiting, bool is_open_ended);

  Head send(aws_http_message& request, const Waiting& waiting);

  // The body's next bytes, which are fewer only if it ends or is cut short. Zero at its end. No coding is undone.
  size_t read(MutableBytes into, const Waiting& waiting);

  bool can_be_used_again();
  Server server() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  void connect(aws_tls_ctx* tls, uint16_t port, const Waiting& waiting);
  void close();
  void wait(Lock& lock, const Waiting& waiting, const std::function<bool()>& is_done);
  void update(const std::function<void()>& change);
  void on_connected(aws_http_connection* connection, int error);
  void on_closed();
  int on_headers(std::span<const aws_http_header> headers);
  void on_body(ByteView bytes);
  [[noreturn]] void throw_failure(const std::string& what) const;

  std::string host_;
  bool is_secure_ = false, is_open_ended_ = false;
  std::vector<std::string> addresses_;  // none if it goes to a proxy
  aws_http_stream* stream_ = nullptr;
  uint64_t taken_ = 0, allowed_ = 0;  // bytes of the body

  std::mutex mutex_;  // guards all below, which the event loop sets
  std::condition_variable changed_;
  std::shared_ptr<Connection> self_;  // for as long as the event loop may call
  aws_http_connection* connection_ = nullptr;
  bool is_abandoned_ = false, has_head_ = false, is_complete_ = true;
  int error_ = 0;
  uint64_t received_ = 0;
  Head head_;
  MutableBytes room_;  // what is left of the buffer that is being filled
  Bytes early_;        // what came before there was room for it
};

}  // namespace hopsum::urls
