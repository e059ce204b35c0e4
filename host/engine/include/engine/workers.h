#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

namespace hopsum {

// Runs tasks in order, at most `threads` at once, on threads of its own and on callers that wait. Thread-safe.
class Workers {
 public:
  // It must not throw, nor wait for other tasks.
  using Task = std::function<void()>;
  using Tasks = std::list<Task>;

  // If `caller_works`, one thread fewer is started.
  Workers(unsigned threads, bool caller_works) : threads_(threads), callers_(caller_works ? 1 : 0) {}
  ~Workers() { stop(); }

  void post(Task task);

  // This allocates nothing and cannot fail, so use it for tasks that must not be lost.
  void post_all(Tasks tasks) noexcept;

  // Runs tasks on the calling thread until one makes `done()` true. Any worker may call `done`, with the lock held.
  void work_until(const std::function<bool()>& done);

  // Calls `work` for each index below `count`, on all threads, and waits. Rethrows what any call threw.
  void for_each(size_t count, const std::function<void(size_t)>& work);

  // Any thread may call it. If that thread is running a task, another task may run meanwhile.
  void sleep_until(std::chrono::steady_clock::time_point time);

  // Waits for the running tasks, and runs no more.
  void stop();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Sleeper {
    const std::function<bool()>& done;
    std::condition_variable woken_up = {};
    bool is_woken = false;
  };

  void work(Lock& lock, const std::function<bool()>& done);
  void wake(std::vector<Sleeper*>::iterator sleeper);
  void wake_for_tasks() noexcept;

  const unsigned threads_, callers_;

  std::mutex mutex_;  // guards all below
  Tasks tasks_;
  std::vector<Sleeper*> sleepers_;
  std::vector<std::thread> own_threads_;
  unsigned running_ = 0, waking_ = 0, asleep_in_tasks_ = 0;
  bool stopping_ = false;
};

}  // namespace hopsum
