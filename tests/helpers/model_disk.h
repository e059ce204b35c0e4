#pragma once

#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>

#include "helpers/support.h"

namespace hopsum::test {

// A disk that takes real time, and notes how it was asked. Nothing on it is cached.
class ModelDisk {
 public:
  enum class Kind {
    kSpinning,  // one read at a time, and a seek costs several reads
    kRemote,    // any number at once, each with the same delay
  };

  explicit ModelDisk(Kind kind) : kind_(kind) {}

  // Files lie one after another, in the order that they are made.
  std::shared_ptr<Source> add_file(size_t size) {
    return std::make_shared<File>(*this, std::exchange(end_, end_ + size), size);
  }
  static Bytes contents(size_t size) { return Bytes(size, 7); }

  void open() { serve(0, 0); }

  // Once the work has ended.
  size_t reads = 0, seeks = 0, most_at_once = 0;

 private:
  class File : public Source {
   public:
    File(ModelDisk& disk, uint64_t start, uint64_t size) : disk_(disk), start_(start), size_(size) {}
    std::optional<uint64_t> size() const override { return size_; }
    bool is_cached(uint64_t /*offset*/, uint64_t /*size*/) const override { return false; }

    void read(uint64_t offset, MutableBytes into) const override {
      disk_.serve(start_ + offset, into.size());
      std::memset(into.data(), 7, into.size());
    }
    size_t read_next(MutableBytes into, const std::atomic<bool>* /*stop*/) override {
      read(0, into.first(size_));
      return size_;
    }

   private:
    ModelDisk& disk_;
    uint64_t start_, size_;
  };

  void serve(uint64_t place, uint64_t size) {
    std::unique_lock lock(mutex_);
    const uint64_t ticket = reads++;
    most_at_once = std::max(most_at_once, reads - served_);
    std::chrono::microseconds delay(10'000);
    if (kind_ == Kind::kSpinning) {
      turn_.wait(lock, [&] { return served_ == ticket; });
      const bool must_seek = std::exchange(head_, place + size) != place;
      seeks += must_seek ? 1 : 0;
      delay = std::chrono::microseconds((must_seek ? 8000 : 0) + size / 250);
    }
    lock.unlock();
    std::this_thread::sleep_for(delay);
    lock.lock();
    ++served_;
    turn_.notify_all();
  }

  const Kind kind_;
  std::mutex mutex_;
  std::condition_variable turn_;
  uint64_t end_ = 0, head_ = 0, served_ = 0;
};

// Cached data whose reads wait until two threads have been reading at once, which shows that two cores had work.
class Rendezvous {
 public:
  std::shared_ptr<Source> add_file(size_t size) { return std::make_shared<File>(*this, size); }
  bool has_met() const { return has_met_; }

 private:
  struct File : Source {
    File(Rendezvous& place, size_t bytes) : place(place), bytes(bytes) {}
    std::optional<uint64_t> size() const override { return bytes; }
    void read(uint64_t /*offset*/, MutableBytes into) const override {
      if (++place.inside_ > 1) place.has_met_ = true;
      while (!place.has_met_ && ++place.waits_ < 10'000) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      --place.inside_;
      std::memset(into.data(), 7, into.size());
    }

    Rendezvous& place;
    size_t bytes;
  };

  std::atomic<int> inside_ = 0, waits_ = 0;
  std::atomic<bool> has_met_ = false;
};

}  // namespace hopsum::test
