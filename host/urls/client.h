#pragma once

#include "hopsum/session.h"
#include "urls/host.h"
#include "urls/signer.h"

namespace hopsum::urls {

// Only GET and HEAD are ever sent.
struct Request {
  Url url;  // a bucket's may have a query too, such as "partNumber=2"
  Headers headers = {};
  bool is_head = false;
  std::optional<Server> redirected_by = {};
  const std::atomic<bool>* stop = nullptr;

  // Its reply may lie unread for long, so other requests must not wait for it.
  bool is_stream = false;
};

// A reply whose body is still to be read. It must not outlive its client.
class Reply {
 public:
  Reply(Reply&&) = default;
  ~Reply();

  // As Connection::read, but it also throws Transient if the body ends before its stated length.
  size_t read(MutableBytes into);

  // The rest of the body, or `limit` bytes of it.
  Bytes read_up_to(size_t limit);

  // Throws if the body goes on.
  void expect_end();

  Request request;  // the one that was answered, after any redirects
  Head head;

 private:
  friend class Client;

  Reply(Request asked, std::shared_ptr<Host> host, const Waiting& waiting)
      : request(std::move(asked)), host_(std::move(host)), waiting_(waiting) {}

  std::shared_ptr<Host> host_;
  Waiting waiting_;
  std::shared_ptr<void> turn_;
  std::shared_ptr<Connection> connection_;
  uint64_t bytes_owed_ = 0;
};

// Sends requests to buckets and to the web. Thread-safe, and its methods block.
class Client {
 public:
  Client(UrlOptions options, const Engine& engine);

  // One try. It follows redirects, and throws Transient for a status that may pass. Any other status is returned.
  Reply send(Request request);

  // Calls `attempt` until it throws no Transient, or has made no progress for as long as the patience lasts. Its
  // progress is whatever makes `done` grow.
  void retry(const Request& request, const std::function<void()>& attempt, const uint64_t& done = 0);

  // A HEAD, with retries.
  Head head(const Url& url, const Headers& headers = {});

 private:
  using Clock = std::chrono::steady_clock;

  // `region` is empty unless the request is to be signed.
  Reply exchange(const Request& request, const std::string& region, bool is_to_bucket);
  std::shared_ptr<aws_http_message> message_of(const Request& request, const std::string& region);
  Waiting waiting_for(const Request& request) const;
  std::shared_ptr<Host> host_of(const Url& url, bool is_to_bucket);
  std::string region_of(const std::string& bucket);
  bool learn_region(const std::string& bucket, const std::string& tried, const Head& head);
  const AwsSettings& settings();
  Signer& signer();
  aws_tls_ctx* tls(bool is_for_aws);

  const UrlOptions options_;
  const Engine& engine_;

  std::recursive_mutex mutex_;  // guards all below, which are made on first use
  std::optional<AwsSettings> settings_;
  std::optional<Signer> signer_;
  std::map<std::string, std::shared_ptr<aws_tls_ctx>> tls_;  // by the file of authorities
  std::map<std::string, std::string> regions_;               // by bucket
  std::map<std::string, Clock::time_point> failing_since_;   // by origin
  std::map<std::string, std::shared_ptr<Host>> hosts_;       // by origin
};

}  // namespace hopsum::urls
