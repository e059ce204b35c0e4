#pragma once

#include <condition_variable>

#include "calls/call.h"
#include "helpers/support.h"
#include "hopsum/v1/hash.pb.h"

namespace hopsum::test {

using server::Code;
using MakeCall = std::shared_ptr<server::Call> (*)(server::Context&, server::Port&);

// As gRPC holds a request: in pieces that lie apart.
inline Range scattered(ByteView bytes, size_t piece_size) {
  const auto pieces = std::make_shared<std::vector<Bytes>>();
  for (size_t offset = 0; offset < bytes.size(); offset += piece_size)
    pieces->push_back(copy_of(bytes.subspan(offset, std::min(piece_size, bytes.size() - offset))));
  return range_over_all(std::vector<ByteView>(pieces->begin(), pieces->end()), pieces);
}

// Plays the transport and the client, on the test's thread.
class FakeClient : public server::Port {
 public:
  FakeClient(server::Context& context, MakeCall make) {
    call = make(context, *this);
    call->start();
  }
  FakeClient(const FakeClient&) = delete;
  FakeClient& operator=(const FakeClient&) = delete;
  ~FakeClient() override { cancel(); }

  void send(Range request) {
    if (pump(true)) call->on_request(std::move(request));
  }
  void send(const std::string& request) { send(scattered(bytes_of(request), 64 << 10)); }
  void send(const google::protobuf::MessageLite& request) { send(request.SerializeAsString()); }

  server::Status close() {
    if (pump(true)) call->on_half_close();
    return wait();
  }

  server::Status cancel() {
    call->stop({Code::kCancelled, "cancelled"});
    return wait();
  }

  server::Status wait() {
    pump(false);
    return *status_;
  }

  std::shared_ptr<server::Call> call;
  std::vector<std::string> responses;

 private:
  // Takes responses until the call wants a request (true), or has ended (false).
  bool pump(bool has_request) {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return written_ || status_ || (has_request && wants_request_); });
      if (!written_) return !status_ && std::exchange(wants_request_, false);
      responses.push_back(*std::exchange(written_, {}));
      lock.unlock();
      call->on_written(true);
    }
  }

  void update(const std::function<void()>& change) {
    const std::lock_guard lock(mutex_);
    EXPECT_FALSE(status_) << "the port was used after the call had finished";
    change();
    changed_.notify_all();
  }

  void read() override {
    update([&] { EXPECT_FALSE(std::exchange(wants_request_, true)); });
  }
  void write(std::string message) override {
    update([&] { EXPECT_FALSE(std::exchange(written_, message)); });
  }
  void finish(const server::Status& status) override {
    update([&] { status_ = status; });
  }
  void abort() override {}

  std::mutex mutex_;
  std::condition_variable changed_;
  bool wants_request_ = false;
  std::optional<std::string> written_;
  std::optional<server::Status> status_;
};

class CallTest : public ::testing::Test {
 protected:
  // Whatever happened, every call must let go of all that it held.
  void TearDown() override {
    for (int waited = 0; context_.live_calls > 0 && waited < 30'000; ++waited) usleep(1000);
    ASSERT_EQ(context_.live_calls, 0);
    EXPECT_EQ(context_.held.used, 0);
    EXPECT_EQ(context_.grouped.used, 0);
  }

  server::Status run(MakeCall make, const std::vector<std::string>& requests) {
    FakeClient client(context_, make);
    for (const std::string& request : requests) client.send(request);
    server::Status status = client.close();
    responses_ = client.responses;
    return status;
  }

  void expect_refused(MakeCall make, const std::vector<std::string>& requests, Code code, const std::string& words) {
    const server::Status status = run(make, requests);
    EXPECT_EQ(status.code, code) << words;
    EXPECT_THAT(status.message, HasSubstr(words));
    if (make == server::make_hash_call) {
      EXPECT_TRUE(responses_.empty());
    }
  }

  template <class Response>
  Response response(size_t index = 0) const {
    Response parsed;
    EXPECT_TRUE(parsed.ParseFromString(responses_.at(index)));
    return parsed;
  }

  Scratch scratch_;
  Engine engine_{{.backend = Backend::kCpu, .threads = 3}};
  server::Roots roots_{{std::filesystem::path(scratch_.write("root/empty", "")).parent_path()}};
  server::Context context_{engine_, roots_, {.memory = 256 * kMiB}};
  std::vector<std::string> responses_;
};

// A request, as `fill` makes it.
template <class Request>
std::string request(const std::function<void(Request&)>& fill) {
  Request message;
  fill(message);
  return message.SerializeAsString();
}

}  // namespace hopsum::test
