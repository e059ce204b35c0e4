#include "engine/driver_threads.h"

#include <algorithm>

#include "hopsum/device.h"

namespace hopsum {
namespace {

constexpr std::chrono::seconds kStopTimeout{2};

std::string late_by(std::chrono::milliseconds limit) {
  return "did not answer within " + std::to_string(limit.count()) + " ms";
}

}  // namespace

void DriverThreads::start(std::function<void(const Timed&)> work, OnOverrun on_overrun) {
  const Lock lock(mutex_);
  if (!watchdog_.joinable()) watchdog_ = std::thread(&DriverThreads::watch, this);
  std::list<Thread> added;
  Thread& thread = added.emplace_back(std::move(on_overrun));
  thread.handle = std::thread([this, &thread, work = std::move(work)] {
    work([this, &thread](auto limit, const auto& call) { call_with_deadline(thread, limit, call); });
    const Lock ending(mutex_);
    thread.has_ended = true;
    changed_.notify_all();
  });
  threads_.splice(threads_.end(), added);
}

void DriverThreads::stop() {
  Lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
  const auto is_gone = [](const Thread& thread) { return thread.has_ended || thread.is_abandoned; };
  changed_.wait_for(lock, kStopTimeout, [&] { return std::ranges::all_of(threads_, is_gone); });
  for (Thread& thread : threads_) {
    if (!thread.has_ended) thread.handle.detach();
  }
  lock.unlock();
  for (Thread& thread : threads_) {
    if (thread.handle.joinable()) thread.handle.join();
  }
  if (watchdog_.joinable()) watchdog_.join();
}

void DriverThreads::call_with_deadline(Thread& thread, std::chrono::milliseconds limit,
                                       const std::function<void()>& call) {
  Lock lock(mutex_);
  thread.limit = limit;
  thread.deadline = Clock::now() + limit;
  lock.unlock();
  std::exception_ptr error;
  try {
    call();
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  thread.deadline = Clock::time_point::max();
  if (thread.is_abandoned) throw DeviceFault("it " + late_by(limit));
  if (error) std::rethrow_exception(error);
}

void DriverThreads::watch() {
  Lock lock(mutex_);
  while (!changed_.wait_for(lock, period_, [&] { return stopping_; })) {
    for (Thread& thread : threads_) {
      if (thread.is_abandoned || Clock::now() < thread.deadline) continue;
      thread.is_abandoned = true;
      const std::string how = late_by(thread.limit);
      lock.unlock();
      thread.on_overrun(how);
      lock.lock();
    }
  }
}

}  // namespace hopsum
