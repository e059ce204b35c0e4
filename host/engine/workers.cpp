#include "engine/workers.h"

#include <utility>

#include "engine/slice.h"

namespace hopsum {
namespace {

thread_local const Workers* owner_of_running_task = nullptr;

}  // namespace

void Workers::post(Task task) {
  Tasks one;
  one.push_back(std::move(task));
  post_all(std::move(one));
}

void Workers::post_all(Tasks tasks) noexcept {
  const Lock lock(mutex_);
  tasks_.splice(tasks_.end(), tasks);
  wake_for_tasks();
}

void Workers::work_until(const std::function<bool()>& done) {
  Lock lock(mutex_);
  work(lock, done);
  wake_for_tasks();
}

void Workers::for_each(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0, running = std::min<size_t>(count, threads_);
  Job job;
  for (size_t task = running; task > 0; --task) {
    post([&] {
      try {
        for (size_t index = 0; (index = next++) < count;) work(index);
      } catch (...) {
        job.fail(std::current_exception());
      }
      --running;
    });
  }
  work_until([&] { return running == 0; });
  if (job.error()) std::rethrow_exception(job.error());
}

void Workers::sleep_until(std::chrono::steady_clock::time_point time) {
  if (owner_of_running_task != this) return std::this_thread::sleep_until(time);
  Lock lock(mutex_);
  --running_;
  ++asleep_in_tasks_;
  wake_for_tasks();
  lock.unlock();
  std::this_thread::sleep_until(time);
  lock.lock();
  ++running_;
  --asleep_in_tasks_;
}

void Workers::stop() {
  Lock lock(mutex_);
  stopping_ = true;
  while (!sleepers_.empty()) wake(sleepers_.begin());
  std::vector<std::thread> threads = std::move(own_threads_);
  lock.unlock();
  for (std::thread& thread : threads) thread.join();
}

void Workers::work(Lock& lock, const std::function<bool()>& done) {
  while (!done()) {
    if (tasks_.empty() || running_ >= threads_) {
      Sleeper sleeper{done};
      sleepers_.push_back(&sleeper);
      sleeper.woken_up.wait(lock, [&] { return sleeper.is_woken; });
      --waking_;
      continue;
    }
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    ++running_;
    lock.unlock();
    const Workers* outer = std::exchange(owner_of_running_task, this);
    task();
    owner_of_running_task = outer;
    task = nullptr;
    lock.lock();
    --running_;
    for (size_t index = sleepers_.size(); index-- > 0;) {
      if (sleepers_[index]->done()) wake(sleepers_.begin() + index);
    }
  }
}

void Workers::wake(std::vector<Sleeper*>::iterator sleeper) {
  (*sleeper)->is_woken = true;
  (*sleeper)->woken_up.notify_one();
  sleepers_.erase(sleeper);
  ++waking_;
}

void Workers::wake_for_tasks() noexcept {
  while (waking_ < tasks_.size() && running_ + waking_ < threads_ && !stopping_) {
    if (!sleepers_.empty()) {
      wake(sleepers_.end() - 1);
      continue;
    }
    if (own_threads_.size() + callers_ >= asleep_in_tasks_ + std::min<size_t>(threads_, running_ + tasks_.size()))
      return;
    try {
      own_threads_.emplace_back([this] {
        Lock lock(mutex_);
        --waking_;
        work(lock, [this] { return stopping_; });
      });
      ++waking_;
    } catch (const std::exception&) {
      return;  // the existing threads will run the tasks
    }
  }
}

}  // namespace hopsum
