#include "input/readers.h"

#include <sys/resource.h>

#include <utility>

#include "hopsum/source.h"

namespace hopsum {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kMaxThreads = 256;

// A store gives each connection 50 to 100 MB/s, after some tens of milliseconds.
constexpr ReadPace kNetworkPace{4 * kMiB, 24};

}  // namespace

Readers::~Readers() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  admitted_more_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::shared_ptr<Readers::Queue> Readers::queue_of(uint64_t disk) {
  const Lock lock(mutex_);
  std::shared_ptr<Queue>& queue = disks_[disk];
  if (!queue && disk == kNetworkDisk) {
    queue = std::make_shared<Queue>(ReadTuner(kNetworkPace, kNetworkPace, kNetworkPace));
    buffers_->set_budget(kNetworkPace.size * kNetworkPace.depth + BufferPool::kBudget / 2);
  }
  if (!queue) queue = std::make_shared<Queue>(ReadTuner({4 * kMiB, 1}, {kMiB, 1}, {16 * kMiB, 32}));
  return queue;
}

void Readers::post(const std::shared_ptr<Queue>& queue, Read read) {
  Lock lock(mutex_);
  queue->waiting_.push_back(std::move(read));
  if (queue->running_ == 0) queue->counted_until_ = std::chrono::steady_clock::now();
  admit(queue, 0);
  // If no thread could be started, the caller does the reads.
  while (threads_.empty() && !admitted_.empty()) run_one(lock);
}

Readers::Delivery Readers::delivery(const Queue& queue) const {
  const Lock lock(mutex_);
  return {queue.tuner_.pace(), queue.tuner_.rate()};
}

void Readers::serve() {
  Lock lock(mutex_);
  while (true) {
    admitted_more_.wait(lock, [&] { return stopping_ || !admitted_.empty(); });
    if (stopping_) return;
    --free_threads_;
    run_one(lock);
    ++free_threads_;
  }
}

void Readers::run_one(Lock& lock) {
  auto [queue, read] = std::move(admitted_.front());
  admitted_.pop_front();
  lock.unlock();
  const uint64_t bytes = std::exchange(read.work, nullptr)();
  lock.lock();
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> busy = now - std::exchange(queue->counted_until_, now);
  if (bytes > 0) queue->tuner_.note_read(bytes, busy.count());
  --queue->running_;
  admit(queue, 1);  // this thread takes the next read itself, so that the disk need not wait for another to wake
  lock.unlock();
  std::exchange(read.then, nullptr)();
  lock.lock();
}

void Readers::admit(const std::shared_ptr<Queue>& queue, size_t taken_here) {
  for (; !queue->waiting_.empty() && queue->running_ < queue->tuner_.pace().depth; ++queue->running_) {
    admitted_.emplace_back(queue, std::move(queue->waiting_.front()));
    queue->waiting_.pop_front();
    if (admitted_.size() > taken_here) admitted_more_.notify_one();
    if (admitted_.size() <= free_threads_ + taken_here || threads_.size() == kMaxThreads || stopping_) continue;
    try {
      threads_.emplace_back(&Readers::serve, this);
      ++free_threads_;
    } catch (const std::system_error&) {
      continue;  // the existing threads will do the read
    }
  }
}

int64_t SleepDetector::sleeps() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace hopsum
