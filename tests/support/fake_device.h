#pragma once

#include <atomic>
#include <random>
#include <thread>

#include "core/batch_plan.h"
#include "hopsum/engine.h"

namespace hopsum::test {

// A GPU made of the CPU: slow, with queues that finish out of order, and faulty on request.
class FakeDevice : public Device {
 public:
  enum class Fault { kNone, kThrows, kHangs, kCorruptsAll, kCorruptsOne, kCannotAllocate };

  explicit FakeDevice(std::string name = "gpu0") : name_(std::move(name)) {}
  std::string name() const override { return name_; }
  std::string description() const override { return "a fake"; }

  std::unique_ptr<DeviceQueue> open_queue(MutableBytes staging) override {
    if (fault == Fault::kCannotAllocate) throw Error(ErrorKind::kUnavailable, "out of memory");
    return std::make_unique<Queue>(*this, staging);
  }

  std::atomic<Fault> fault = Fault::kNone;

 private:
  class Queue : public DeviceQueue {
   public:
    Queue(FakeDevice& device, MutableBytes staging) : device_(device), staging_(staging) {}

    ByteView hash_leaves(const Algorithm& algorithm, size_t count) override {
      return deliver([&] { return hopsum::hash_leaves(staging_.first(count * kChunkSize), algorithm); });
    }
    ByteView hash_messages(const Parameters& parameters, std::span<const uint32_t> lengths) override {
      return deliver([&] { return hash_batch(unpack(staging_.data(), lengths), parameters); });
    }

   private:
    // Reads its input late, so that a buffer reused too early shows.
    ByteView deliver(const std::function<Bytes()>& compute) {
      std::this_thread::sleep_for(std::chrono::microseconds(random_() % 3000));
      while (device_.fault == Fault::kHangs) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      if (device_.fault == Fault::kThrows) throw Error(ErrorKind::kUnavailable, "the launch failed");
      output_ = compute();
      if (device_.fault == Fault::kCorruptsOne) output_[output_.size() / 3] ^= 1;
      for (size_t at = 0; device_.fault == Fault::kCorruptsAll && at < output_.size(); at += 8) output_[at] ^= 1;
      return output_;
    }

    FakeDevice& device_;
    MutableBytes staging_;
    Bytes output_;
    std::minstd_rand random_{static_cast<uint32_t>(reinterpret_cast<uintptr_t>(staging_.data()) >> 12)};
  };

  std::string name_;
};

// Small batches, so that modest inputs cross them.
inline EngineOptions options_with(Backend backend, std::vector<std::shared_ptr<Device>> devices) {
  EngineOptions options{.backend = backend, .threads = 3, .gpu_start_bytes = 0};
  options.staging_limit = devices.size() * (size_t{15} << 20);
  options.find_devices = [devices = std::move(devices)] { return DeviceSurvey{devices, ""}; };
  return options;
}

inline void PrintTo(FakeDevice::Fault fault, std::ostream* out) {
  *out << std::array{"none", "throws", "hangs", "corrupts-all", "corrupts-one", "cannot-allocate"}.at(
      static_cast<size_t>(fault));
}

}  // namespace hopsum::test
