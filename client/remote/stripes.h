#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "remote/retry.h"

namespace hopsum::remote {

// Part of a file that only the daemons can read, as a request names it.
v1::FileRange file_range_of(const Range& range);

// Sends slices over several streams, each with its own socket and thread, that pull from one queue.
// What a stream had under way when it died goes back to the front of the queue.
class Stripes {
 public:
  // The runtime's workers run the slices' callbacks. Each stream has at most `depth` slices unanswered.
  Stripes(std::vector<Connection> connections, size_t depth, std::chrono::milliseconds patience, Runtime& runtime)
      : connections_(std::move(connections)), depth_(depth), runtime_(runtime), backoff_(patience) {}
  ~Stripes();

  void submit(Slice slice);

 private:
  class Answer;

  struct Work {
    std::shared_ptr<Answer> answer;  // first, so that it outlives the slice's hold on its source
    Slice slice;
    std::vector<bool> is_zero = {};  // for each leaf; leaves of zeros are not sent
  };

  void start_streams(size_t count);
  void serve(const Connection& connection);
  bool run_one_call(const Connection& connection, std::deque<Work>& sent);
  void send(RawCall& call, std::deque<Work>& sent);
  bool receive(RawCall& call, std::deque<Work>& sent);
  void recover(const Error& error, std::deque<Work>& sent);
  grpc::Slice data_of(const Work& work);

  const std::vector<Connection> connections_;
  const size_t depth_;
  Runtime& runtime_;

  std::mutex mutex_;  // guards all below
  std::condition_variable changed_;
  std::deque<Work> queue_;
  std::vector<std::thread> threads_;
  Backoff backoff_;
  bool stopping_ = false;
};

}  // namespace hopsum::remote
