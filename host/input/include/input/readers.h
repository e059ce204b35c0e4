#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "input/buffer_pool.h"
#include "input/read_tuner.h"

namespace hopsum {

// The threads that wait for disks and pipes, so that no core does. Thread-safe.
class Readers {
 public:
  // `work` returns how many bytes it read. `then` runs after the queue has admitted its next read. Neither may throw.
  struct Read {
    std::function<uint64_t()> work;
    std::function<void()> then;
  };

  // A queue's reads start in order. Its tuner decides how many run at once.
  class Queue {
   public:
    explicit Queue(ReadTuner tuner) : tuner_(tuner) {}

   private:
    friend Readers;
    ReadTuner tuner_;
    std::deque<Read> waiting_;
    unsigned running_ = 0;
    std::chrono::steady_clock::time_point counted_until_;
  };

  struct Delivery {
    ReadPace pace;
    double rate;  // bytes a second; 0 until it is known
  };

  Readers() = default;
  Readers(const Readers&) = delete;
  Readers& operator=(const Readers&) = delete;
  ~Readers();

  // The queue that all large reads from this disk share.
  std::shared_ptr<Queue> queue_of(uint64_t disk);

  void post(const std::shared_ptr<Queue>& queue, Read read);
  Delivery delivery(const Queue& queue) const;

  BufferPool& buffers() const { return *buffers_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  void serve();
  void run_one(Lock& lock);
  void admit(const std::shared_ptr<Queue>& queue, size_t taken_here);

  const std::shared_ptr<BufferPool> buffers_ = std::make_shared<BufferPool>();

  mutable std::mutex mutex_;  // guards all below, and every queue
  std::condition_variable admitted_more_;
  std::map<uint64_t, std::shared_ptr<Queue>> disks_;
  std::deque<std::pair<std::shared_ptr<Queue>, Read>> admitted_;
  std::vector<std::thread> threads_;
  size_t free_threads_ = 0;
  bool stopping_ = false;
};

// Tells whether the calling thread has slept since this was made, as it does when it waits for a disk or a server.
class SleepDetector {
 public:
  bool has_slept() const { return sleeps() > before_; }

 private:
  static int64_t sleeps();
  int64_t before_ = sleeps();
};

}  // namespace hopsum
