#pragma once

#include <sys/mman.h>

#include <atomic>
#include <mutex>
#include <random>
#include <thread>

#include "hopsum/engine.h"

namespace hopsum::test {

// A GPU made of the CPU: slow, with queues that finish out of order, and faulty on request.
class FakeDevice : public Device {
 public:
  enum class Fault { kNone, kThrows, kHangs, kCorruptsAll, kCorruptsOne, kOutOfMemory };

  explicit FakeDevice(int ordinal = 0) : ordinal_(ordinal) {}
  ~FakeDevice() override {
    if (!memory_.empty()) munmap(addresses_, memory_.size());
  }

  int ordinal() const override { return ordinal_; }
  std::string description() const override { return "a fake"; }

  void enter() override {}

  std::unique_ptr<DeviceQueue> open_queue(MutableBytes staging) override {
    if (fault == Fault::kOutOfMemory || allocated_bytes + staging.size() > memory_size) throw out_of_memory();
    ++queues_opened;
    return std::make_unique<Queue>(*this, staging);
  }

  // Once. Host code that touches the result crashes.
  Range upload(Bytes bytes) {
    memory_ = std::move(bytes);
    addresses_ = static_cast<uint8_t*>(mmap(nullptr, memory_.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return range_over({addresses_, Memory::Kind::kDevice, ordinal_}, memory_.size());
  }

  uint8_t& uploaded_byte(size_t offset) { return memory_.at(offset); }

  std::atomic<Fault> fault = Fault::kNone;
  std::function<void()> after_hashing;  // on the queue's thread, before the downloads
  uint64_t memory_size = std::numeric_limits<uint64_t>::max();
  std::atomic<uint64_t> allocated_bytes = 0, queues_opened = 0, round_trips = 0, leaf_launches = 0, staged_bytes = 0,
                        downloaded_bytes = 0;

 private:
  static Error out_of_memory() { return {ErrorKind::kUnavailable, "out of memory"}; }

  class Queue : public DeviceQueue {
   public:
    Queue(FakeDevice& device, MutableBytes staging) : device_(device), staging_(staging) {
      device_.allocated_bytes += staging_.size();
    }
    ~Queue() override { device_.allocated_bytes -= staging_.size(); }

    DeviceOutput run(const DeviceWork& work) override {
      ++device_.round_trips;
      device_.leaf_launches += work.are_leaves ? 1 : 0;
      wait();
      hashes_.clear();
      for (const Segment& segment : work.input) {
        const ByteView bytes = contents(segment);
        append(hashes_, work.are_leaves ? hash_leaves(bytes, work.parameters.algorithm) : hash(bytes, work.parameters));
      }
      if (device_.fault == Fault::kCorruptsOne && !hashes_.empty()) hashes_[hashes_.size() / 3] ^= 1;
      for (size_t at = 0; device_.fault == Fault::kCorruptsAll && at < hashes_.size(); at += 8) hashes_[at] ^= 1;
      if (device_.after_hashing && !work.input.empty()) device_.after_hashing();
      downloads_.clear();
      for (const ByteView piece : work.downloads) append(downloads_, contents({piece, true}));
      device_.downloaded_bytes += downloads_.size();
      return {hashes_, downloads_};
    }

   private:
    static void append(Bytes& to, ByteView more) { to.insert(to.end(), more.begin(), more.end()); }

    ByteView contents(const Segment& segment) const {
      const uint8_t* data = segment.bytes.data();
      if (data >= staging_.data() && data < staging_.data() + staging_.size())
        device_.staged_bytes += segment.bytes.size();
      if (!segment.is_on_device || segment.bytes.empty()) return segment.bytes;
      return ByteView(device_.memory_).subspan(data - device_.addresses_, segment.bytes.size());
    }

    // The input is read late, so that a buffer reused too early shows.
    void wait() {
      std::this_thread::sleep_for(std::chrono::microseconds(random_() % 3000));
      const bool hangs = device_.fault == Fault::kHangs;
      while (device_.fault == Fault::kHangs) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      if (hangs || device_.fault == Fault::kThrows) throw DeviceFault("the launch failed");
      if (device_.fault == Fault::kOutOfMemory) throw out_of_memory();
    }

    FakeDevice& device_;
    MutableBytes staging_;
    Bytes hashes_, downloads_;
    std::minstd_rand random_{static_cast<uint32_t>(reinterpret_cast<uintptr_t>(staging_.data()) >> 12)};
  };

  int ordinal_;
  Bytes memory_;
  uint8_t* addresses_ = nullptr;
};

// Small batches, so that modest inputs cross them.
inline EngineOptions options_with(Backend backend, std::vector<std::shared_ptr<Device>> devices) {
  EngineOptions options{.backend = backend, .threads = 2, .gpu_start_bytes = 0};
  options.staging_limit = devices.size() * (size_t{15} << 20);
  options.find_devices = [devices = std::move(devices)] { return DeviceSurvey{devices, ""}; };
  return options;
}

inline void start_gpus_of(Engine& engine) {
  engine.start_gpus();
  engine.wait_for_gpus();
}

inline void PrintTo(FakeDevice::Fault fault, std::ostream* out) {
  *out << std::array{"none", "throws", "hangs", "corrupts-all", "corrupts-one", "out-of-memory"}.at(
      static_cast<size_t>(fault));
}

}  // namespace hopsum::test
