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
  enum class Fault { kNone, kThrows, kHangs, kCorruptsAll, kCorruptsOne, kCannotAllocate };

  explicit FakeDevice(int ordinal = 0) : ordinal_(ordinal) {}
  ~FakeDevice() override {
    if (!memory_.empty()) munmap(addresses_, memory_.size());
  }

  int ordinal() const override { return ordinal_; }
  std::string description() const override { return "a fake"; }

  std::unique_ptr<DeviceQueue> open_queue(MutableBytes staging) override {
    ++queues_opened;
    if (fault == Fault::kCannotAllocate) throw Error(ErrorKind::kUnavailable, "out of memory");
    return std::make_unique<Queue>(*this, staging);
  }

  // Once. Host code that touches the result crashes.
  Range upload(Bytes bytes) {
    memory_ = std::move(bytes);
    addresses_ = static_cast<uint8_t*>(mmap(nullptr, memory_.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return range_over({addresses_, Memory::Kind::kDevice, ordinal_}, memory_.size());
  }

  std::atomic<Fault> fault = Fault::kNone;
  std::function<void()> after_hashing;  // on the queue's thread
  std::atomic<uint64_t> queues_opened = 0, leaf_launches = 0, staged_bytes = 0, downloaded_bytes = 0;

 private:
  class Queue : public DeviceQueue {
   public:
    Queue(FakeDevice& device, MutableBytes staging) : device_(device), staging_(staging) {}

    ByteView hash_leaves(const Algorithm& algorithm, std::span<const Segment> leaves) override {
      ++device_.leaf_launches;
      return deliver(leaves, [&](ByteView bytes) { return hopsum::hash_leaves(bytes, algorithm); });
    }
    ByteView hash_messages(const Parameters& parameters, std::span<const Segment> messages) override {
      return deliver(messages, [&](ByteView bytes) { return hash(bytes, parameters); });
    }
    ByteView download(std::span<const ByteView> pieces) override {
      wait();
      downloaded_.clear();
      for (const ByteView piece : pieces) append(downloaded_, contents({piece, true}));
      device_.downloaded_bytes += downloaded_.size();
      return downloaded_;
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
      if (hangs || device_.fault == Fault::kThrows) throw Error(ErrorKind::kUnavailable, "the launch failed");
    }

    ByteView deliver(std::span<const Segment> segments, const std::function<Bytes(ByteView)>& compute) {
      wait();
      output_.clear();
      for (const Segment& segment : segments) append(output_, compute(contents(segment)));
      if (device_.fault == Fault::kCorruptsOne) output_[output_.size() / 3] ^= 1;
      for (size_t at = 0; device_.fault == Fault::kCorruptsAll && at < output_.size(); at += 8) output_[at] ^= 1;
      if (device_.after_hashing) device_.after_hashing();
      return output_;
    }

    FakeDevice& device_;
    MutableBytes staging_;
    Bytes output_, downloaded_;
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
  *out << std::array{"none", "throws", "hangs", "corrupts-all", "corrupts-one", "cannot-allocate"}.at(
      static_cast<size_t>(fault));
}

}  // namespace hopsum::test
