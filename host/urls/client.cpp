#include "urls/client.h"

#include <algorithm>
#include <random>
#include <thread>

#include "support/ascii.h"
#include "support/text.h"
#include "urls/xml.h"

namespace hopsum::urls {
namespace {

using std::chrono::milliseconds;

// A store is made for many connections, and a web server may not be.
constexpr unsigned kMaxBusyAtStore = 64, kMaxBusyAtWebServer = 16;
constexpr size_t kMaxIdleHosts = 8, kMaxErrorSize = size_t{16} << 10;
constexpr int kMaxRedirects = 10;
constexpr milliseconds kFirstPause{20}, kLongestPause{2000};

// Even when the server has been failing others for longer than the patience.
constexpr int kLeastTries = 3;

// Only letters and digits, so that it can be shown.
std::string error_code_in(std::string_view body) {
  std::string code;
  try {
    XmlElement::parse(body, [&](const XmlElement& root) {
      root.for_each_child([&](const XmlElement& child) {
        if (child.name() == "Code") code = child.text();
      });
    });
  } catch (const Error&) {
    return "";  // a web server's page, for example
  }
  return code.size() <= 64 && std::ranges::all_of(code, aws_isalnum) ? code : "";
}

}  // namespace

Reply::~Reply() {
  if (connection_) host_->give_back(std::move(connection_));
}

size_t Reply::read(MutableBytes into) {
  const size_t count = connection_->read(into, waiting_);
  if (count == 0 && bytes_owed_ > 0) throw Transient("the reply was cut short");
  bytes_owed_ -= std::min<uint64_t>(count, bytes_owed_);
  return count;
}

Bytes Reply::read_up_to(size_t limit) {
  constexpr size_t kStep = size_t{256} << 10;
  Bytes body;
  for (size_t count = 1; count > 0 && body.size() < limit;) {
    const size_t size = body.size(), expected = head.length() ? bytes_owed_ + 1 : kStep;
    body.resize(size + std::min(expected, limit - size));
    count = read(MutableBytes(body).subspan(size));
    body.resize(size + count);
  }
  return body;
}

void Reply::expect_end() {
  if (uint8_t more = 0; read({&more, 1}) > 0) throw bad_reply("its body is longer than it says");
}

Client::Client(UrlOptions options, const Engine& engine) : options_(std::move(options)), engine_(engine) {
  event_loops();
}

Reply Client::send(Request request) {
  const Url asked = request.url;
  const bool is_to_bucket = asked.is_in_bucket();
  std::string region;
  const auto aim_at_bucket = [&] {
    region = region_of(asked.host);
    request.url = settings().locate(asked, region);
  };
  if (is_to_bucket) aim_at_bucket();
  bool signs = is_to_bucket && options_.signs_requests;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    Reply reply = exchange(request, signs ? region : "", is_to_bucket);
    const Head& head = reply.head;
    if (is_to_bucket && !request.redirected_by && learn_region(asked.host, region, head)) {
      aim_at_bucket();
    } else if (head.is_redirect()) {
      Url next = follow_redirect(request.url, head.header("location"));
      request.redirected_by = reply.connection_->server();
      if (next.origin() != request.url.origin()) {
        check_redirect(*request.redirected_by, {next.is_secure(), look_up(next.bare_host())});
        signs = false;
      }
      request.url = std::move(next);
    } else if (head.may_pass()) {
      const uint64_t seconds = parse_unsigned(head.header("retry-after")).value_or(0);
      throw Transient(error_of(head).what(), std::chrono::seconds(std::min<uint64_t>(seconds, 3600)));
    } else {
      const std::lock_guard lock(mutex_);
      if (!failing_since_.empty()) failing_since_.erase(asked.origin());
      return reply;
    }
  }
  throw Error(ErrorKind::kIo, "it redirects more than " + std::to_string(kMaxRedirects) + " times");
}

Reply Client::exchange(const Request& request, const std::string& region, bool is_to_bucket) {
  Reply reply(request, host_of(request.url, is_to_bucket), waiting_for(request));
  const Waiting& waiting = reply.waiting_;
  waiting.check_wanted();
  if (!request.is_stream) reply.turn_ = reply.host_->take_turn(waiting);
  const std::shared_ptr<aws_http_message> message = message_of(request, region);
  const auto ask = [&] {
    // Again, since the host's name may have been given other addresses meanwhile.
    if (request.redirected_by) check_redirect(*request.redirected_by, reply.connection_->server());
    reply.head = reply.connection_->send(*message, waiting);
  };
  reply.connection_ = reply.host_->take_idle();
  try {
    if (reply.connection_) ask();
  } catch (const Transient&) {
    reply.connection_.reset();  // a server may close an idle connection at any moment
  }
  const auto ask_anew = [&](bool is_open_ended) {
    aws_tls_ctx* const secure = request.url.is_secure() ? tls(is_to_bucket) : nullptr;
    reply.connection_ = Connection::open(request.url, secure, waiting, is_open_ended);
    ask();
  };
  if (!reply.connection_) ask_anew(false);
  Head& head = reply.head;
  if (!request.is_head && (head.status == 200 || head.status == 206) && !head.length() && !head.is_chunked())
    ask_anew(true);

  reply.host_->note_reply(head);
  if (head.is_chunked() && to_lower(head.header("transfer-encoding")) != "chunked")
    throw bad_reply("it has a transfer coding that was not asked for");
  if (!request.is_head) reply.bytes_owed_ = head.length().value_or(0);
  if (request.is_head || (head.status >= 300 && (head.length() || head.is_chunked())))
    head.code = error_code_in(chars_of(reply.read_up_to(kMaxErrorSize)));
  return reply;
}

std::shared_ptr<aws_http_message> Client::message_of(const Request& request, const std::string& region) {
  const auto message = owned(aws_http_message_new_request(aws_default_allocator()), aws_http_message_release);
  const auto add = [&](std::string_view name, std::string_view value) {
    aws_http_headers_add(aws_http_message_get_headers(message.get()), cursor_of(name), cursor_of(value));
  };
  aws_http_message_set_request_method(message.get(), request.is_head ? aws_http_method_head : aws_http_method_get);
  aws_http_message_set_request_path(message.get(), cursor_of(request.url.path_and_query()));
  add("Host", request.url.authority());
  for (const auto& [name, value] : request.headers) add(name, value);
  if (!region.empty()) signer().sign(*message, region, waiting_for(request));
  // These are not signed, since a proxy may change them.
  add("Accept-Encoding", "identity");
  add("User-Agent", "hopsum");
  if (const std::string& user = request.url.user; !user.empty())
    add("Authorization", "Basic " + to_base64(percent_decoded(user) + (user.find(':') < user.size() ? "" : ":")));
  return message;
}

// Another connection is tried after a silence as long as the patience, within reason.
Waiting Client::waiting_for(const Request& request) const {
  const milliseconds silence = options_.patience.count() > 0 ? options_.patience : UrlOptions().patience;
  return {&engine_, std::clamp(silence, milliseconds(1000), milliseconds(60'000)), request.stop};
}

void Client::retry(const Request& request, const std::function<void()>& attempt, const uint64_t& done) {
  std::optional<Clock::time_point> first_failure;
  uint64_t done_before = done;
  for (int tries = 1;; ++tries) {
    milliseconds pause{};
    try {
      return attempt();
    } catch (const Transient& failure) {
      const Clock::time_point now = Clock::now();
      if (!first_failure || done > done_before) {
        first_failure = now;
        done_before = done;
        tries = 1;
      }
      // Or each of many files would wait out the whole patience with a server that is down.
      const std::lock_guard lock(mutex_);
      const Clock::time_point of_server = failing_since_.try_emplace(request.url.origin(), now).first->second;
      const auto left =
          (tries < kLeastTries ? *first_failure : std::min(*first_failure, of_server)) + options_.patience - now;
      if (left <= left.zero()) throw Error(failure.kind(), failure.what());
      const milliseconds longest = std::min(kFirstPause * (1 << std::min(tries - 1, 16)), kLongestPause);
      pause = std::max<milliseconds>(longest / 2 + milliseconds(std::random_device()() % (longest.count() / 2)),
                                     failure.asked_wait);
      pause = std::min(pause, std::chrono::ceil<milliseconds>(left));
    }
    for (; pause.count() > 0; pause -= Waiting::kStep) {
      waiting_for(request).check_wanted();
      std::this_thread::sleep_for(std::min(pause, Waiting::kStep));
    }
  }
}

Head Client::head(const Url& url, const Headers& headers) {
  const Request request{url, headers, true};
  Head answer;
  retry(request, [&] { answer = send(request).head; });
  return answer;
}

// A list may name any number of hosts, and each idle connection takes a descriptor.
std::shared_ptr<Host> Client::host_of(const Url& url, bool is_to_bucket) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Host> host = hosts_[url.origin()];
  if (host) return host;
  hosts_[url.origin()] = host = std::make_shared<Host>(is_to_bucket ? kMaxBusyAtStore : kMaxBusyAtWebServer);
  if (hosts_.size() > kMaxIdleHosts)
    std::erase_if(hosts_, [](const auto& each) { return each.second.use_count() == 1; });
  return host;
}

std::string Client::region_of(const std::string& bucket) {
  const std::lock_guard lock(mutex_);
  const auto known = regions_.find(bucket);
  return known != regions_.end() ? known->second : settings().region;
}

// True if the store says that the bucket is in another region than was tried.
bool Client::learn_region(const std::string& bucket, const std::string& tried, const Head& head) {
  const std::string region = head.status >= 300 ? head.header("x-amz-bucket-region") : "";
  if (region == tried || !is_region(region)) return false;
  const std::lock_guard lock(mutex_);
  regions_[bucket] = region;
  return true;
}

const AwsSettings& Client::settings() {
  const std::lock_guard lock(mutex_);
  if (!settings_) settings_ = AwsSettings::of_environment();
  return *settings_;
}

Signer& Client::signer() {
  const std::lock_guard lock(mutex_);
  if (!signer_) signer_.emplace(settings(), [this] { return tls(true); });
  return *signer_;
}

// A profile's mistakes must not stop a download from the web, so it is not read for one.
aws_tls_ctx* Client::tls(bool is_for_aws) {
  const std::lock_guard lock(mutex_);
  const std::string authorities = is_for_aws ? settings().ca_bundle : environment_variable("AWS_CA_BUNDLE");
  std::shared_ptr<aws_tls_ctx>& context = tls_[authorities];
  if (!context) context = make_tls_context(authorities);
  return context.get();
}

}  // namespace hopsum::urls
