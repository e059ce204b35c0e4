#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "remote/retry.h"

namespace hopsum::remote {

// One version of a file that only the daemons can read. Its slices travel as ranges.
class ServerFile : public Source {
 public:
  ServerFile(std::string path, v1::FileVersion version) : path_(std::move(path)), version_(std::move(version)) {}

  v1::FileRange range(uint64_t offset, uint64_t size) const;

  uint64_t slice_size() const override { return 16 * kSliceSize; }

 private:
  std::string path_;
  v1::FileVersion version_;
};

// Sends slices over several streams, each with its own socket and thread, that pull from one queue.
// What a stream had under way when it died goes back to the front of the queue.
class Stripes {
 public:
  // The runtime's workers run the slices' callbacks. Each stream has at most `depth` slices unanswered.
  Stripes(const ClientOptions& options, unsigned streams, size_t depth, Runtime& runtime);
  ~Stripes();

  void submit(Slice slice);

 private:
  struct Sent {
    Slice slice;
    std::vector<bool> is_zero;  // for each leaf: those stay here
  };

  void serve(const Connection& connection);
  bool run_one_call(const Connection& connection, std::deque<Sent>& sent);
  void send(RawCall& call, std::deque<Sent>& sent);
  bool receive(RawCall& call, std::deque<Sent>& sent);
  void recover(const Error& error, std::deque<Sent>& sent);
  void finish(Slice slice, SliceResult result);

  const size_t depth_;
  Runtime& runtime_;
  std::list<Connection> connections_;

  std::mutex mutex_;  // guards all below
  std::condition_variable changed_;
  std::deque<Slice> queue_;
  std::vector<std::thread> threads_;
  Backoff backoff_;
  bool stopping_ = false;
};

}  // namespace hopsum::remote
