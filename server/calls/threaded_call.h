#pragma once

#include <condition_variable>

#include "calls/wire.h"

namespace hopsum::server {

// A call that runs the programs' own blocking code, on a thread of its own. A client that does not read stops it.
class ThreadedCall : public Call {
 public:
  using Call::Call;

 protected:
  // A response is sent once it has about this much, which keeps any under 4 MiB.
  static constexpr size_t kResponseSize = size_t{256} << 10;

  // The call succeeds when this returns.
  virtual void serve() = 0;

  // These wait, and throw once the call has ended. False if the client has closed its side.
  bool receive(google::protobuf::MessageLite& request, const std::optional<RepeatedLimit>& repeated = {});
  void receive_only(google::protobuf::MessageLite& request, const std::optional<RepeatedLimit>& repeated = {});
  void send(const google::protobuf::MessageLite& response);

  // Throws if the call has ended.
  void check_running() const;

  // Any thread may call this. Now and then it sends a `Response` that has only `done_bytes`. Throws if the call has
  // ended.
  template <class Response>
  void note_progress(uint64_t more_bytes) {
    check_running();
    const uint64_t done = done_bytes_ += more_bytes;
    if (done / kProgressStep == (done - more_bytes) / kProgressStep || unwritten_ > 0) return;
    Response response;
    response.set_done_bytes(static_cast<int64_t>(done));
    post(response);
  }
  int64_t done_bytes() const { return static_cast<int64_t>(done_bytes_); }

 private:
  static constexpr uint64_t kProgressStep = 256 * Limits::kMiB;

  void handle(Range request) final;
  void handle_end() final;
  void begin();
  void post(const google::protobuf::MessageLite& response);
  void update(const std::function<void()>& change);

  std::atomic<uint64_t> done_bytes_ = 0;
  bool has_begun_ = false;

  std::mutex turn_mutex_;  // guards changes to all below
  std::condition_variable changed_;
  std::deque<Range> requests_;
  std::atomic<int> unwritten_ = 0;
  std::atomic<bool> has_ended_ = false;
  bool is_closed_ = false;
};

}  // namespace hopsum::server
