#include "engine/message.h"
#include "engine/scheduler.h"
#include "support/fake_device.h"
#include "support/support.h"

namespace hopsum::test {
namespace {

using Fault = FakeDevice::Fault;

HashOutput hash_on(Executor& executor, ByteView message) {
  const std::unique_ptr<MessageSink> sink = executor.open_message({}, {});
  sink->absorb(range_over(message));
  return sink->finish();
}

class FaultyGpu : public ::testing::TestWithParam<Fault> {
 protected:
  ~FaultyGpu() override { faulty_->fault = Fault::kNone; }

  std::unique_ptr<Scheduler> start(Backend backend, std::vector<std::shared_ptr<Device>> devices) {
    EngineOptions options = options_with(backend, std::move(devices));
    options.gpu_timeout = std::chrono::milliseconds(GetParam() == Fault::kHangs ? 2000 : 30'000);
    if (GetParam() == Fault::kCorruptsOne) options.verify_share = 1;
    auto scheduler = std::make_unique<Scheduler>(options);
    scheduler->start_gpus();
    faulty_->fault = GetParam();
    return scheduler;
  }

  std::shared_ptr<FakeDevice> faulty_ = std::make_shared<FakeDevice>("gpu0");
  Bytes message_ = random_bytes(40 * kMiB);
};
INSTANTIATE_TEST_SUITE_P(Faults, FaultyGpu,
                         ::testing::Values(Fault::kThrows, Fault::kHangs, Fault::kCorruptsAll, Fault::kCorruptsOne));

TEST_P(FaultyGpu, HasItsWorkRedoneOnTheCpu) {
  const auto scheduler = start(Backend::kAuto, {faulty_});
  const HashOutput digest = hash_on(*scheduler, message_);
  EXPECT_EQ(digest.first(32), hash(message_));
  EXPECT_EQ(digest.usage, (Usage{{"cpu", message_.size()}}));
  EXPECT_NE(scheduler->statistics().offload.devices.at(0).fault, "");
  EXPECT_TRUE(scheduler->can_serve());
}

TEST_P(FaultyGpu, FailsTheCallWhenOnlyGpusMayHash) {
  const auto scheduler = start(Backend::kGpu, {faulty_});
  EXPECT_THAT([&] { hash_on(*scheduler, message_); }, fails_with("no usable GPU: gpu0"));
  EXPECT_FALSE(scheduler->can_serve());
}

TEST_P(FaultyGpu, LeavesASecondGpuToCarryOn) {
  const auto scheduler = start(Backend::kGpu, {faulty_, std::make_shared<FakeDevice>("gpu1")});
  const HashOutput digest = hash_on(*scheduler, message_);
  EXPECT_EQ(digest.first(32), hash(message_));
  EXPECT_EQ(digest.usage, (Usage{{"cpu", kChunkSize}, {"gpu1", message_.size() - kChunkSize}}));
}

TEST(GpuStart, RefusesADeviceThatFailsItsTests) {
  const auto device = std::make_shared<FakeDevice>();
  device->fault = Fault::kCorruptsOne;
  EXPECT_THAT([&] { Engine(options_with(Backend::kGpu, {device})); }, fails_with("known-answer"));
  device->fault = Fault::kCannotAllocate;
  EXPECT_THAT([&] { Engine(options_with(Backend::kGpu, {device})); }, fails_with("out of memory"));
  const Bytes message = random_bytes(8 * kMiB);
  EXPECT_EQ(Engine(options_with(Backend::kAuto, {device})).hash(message).digest, hash(message));
  EXPECT_THAT([] { Engine({.backend = Backend::kGpu}); }, fails_with("no usable GPU"));
}

TEST(GpuStart, WaitsForALargeInput) {
  std::atomic<int> surveys = 0;
  const auto survey = [&] {
    ++surveys;
    return DeviceSurvey{};
  };
  Engine({.find_devices = survey}).hash(Bytes(8 * kMiB));
  EXPECT_EQ(surveys, 0);
  Engine({.find_devices = survey, .gpu_start_bytes = 4 * kMiB}).hash(Bytes(8 * kMiB));
  EXPECT_EQ(surveys, 1);
}

TEST(GpuBatch, GivesNoResultForASliceThatCouldNotBeRead) {
  class Unreadable : public Source {
    void read(uint64_t offset, MutableBytes /*into*/) const override {
      if (offset > 2 * kMiB) throw Error(ErrorKind::kIo, "bad sector");
    }
  };
  Scheduler scheduler(options_with(Backend::kGpu, {std::make_shared<FakeDevice>()}));
  const std::unique_ptr<MessageSink> sink = scheduler.open_message({}, {});
  sink->absorb(range_owning(pattern(kChunkSize)));
  sink->absorb({std::make_shared<Unreadable>(), 0, 8 * kMiB});
  EXPECT_THAT([&] { sink->finish(); }, fails_with("bad sector"));
  const Bytes message = random_bytes(3 * kMiB);
  EXPECT_EQ(hash_on(scheduler, message).first(32), hash(message));
}

}  // namespace
}  // namespace hopsum::test
