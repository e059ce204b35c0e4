#include "../../cuda/driver_version.h"
#include "helpers/failing_allocation.h"
#include "helpers/fake_device.h"
#include "helpers/support.h"

namespace hopsum::test {
namespace {

using Fault = FakeDevice::Fault;

class FaultyGpu : public ::testing::TestWithParam<Fault> {
 protected:
  ~FaultyGpu() override { faulty_->fault = Fault::kNone; }

  std::unique_ptr<Engine> start(Backend backend, std::vector<std::shared_ptr<Device>> devices) {
    EngineOptions options = options_with(backend, std::move(devices));
    options.gpu_timeout = std::chrono::milliseconds(GetParam() == Fault::kHangs ? 2000 : 30'000);
    if (GetParam() == Fault::kCorruptsOne) options.verify_share = 1;
    auto engine = std::make_unique<Engine>(options);
    start_gpus_of(*engine);
    faulty_->fault = GetParam();
    return engine;
  }

  std::shared_ptr<FakeDevice> faulty_ = std::make_shared<FakeDevice>(0);
  Bytes message_ = random_bytes(64 * kMiB);
};
INSTANTIATE_TEST_SUITE_P(Faults, FaultyGpu,
                         ::testing::Values(Fault::kThrows, Fault::kHangs, Fault::kCorruptsAll, Fault::kCorruptsOne));

TEST_P(FaultyGpu, HasItsWorkRedoneOnTheCpu) {
  const auto engine = start(Backend::kAuto, {faulty_});
  const Result result = engine->hash(message_);
  EXPECT_EQ(result.digest, hash(message_));
  EXPECT_EQ(result.usage, (Usage{{"cpu", message_.size()}}));
  EXPECT_NE(engine->status().devices.at(1).fault, "");
  EXPECT_TRUE(engine->status().can_serve);
}

TEST_P(FaultyGpu, FailsTheCallWhenOnlyGpusMayHash) {
  const auto engine = start(Backend::kGpu, {faulty_});
  EXPECT_THAT([&] { engine->hash(message_); }, fails_with("no usable GPU: gpu0"));
  EXPECT_FALSE(engine->status().can_serve);
}

TEST_P(FaultyGpu, LeavesASecondGpuToCarryOn) {
  const auto engine = start(Backend::kGpu, {faulty_, std::make_shared<FakeDevice>(1)});
  const Result result = engine->hash(message_);
  EXPECT_EQ(result.digest, hash(message_));
  EXPECT_EQ(result.usage, (Usage{{"cpu", kChunkSize}, {"gpu1", message_.size() - kChunkSize}}));
}

TEST(GpuStart, RefusesADeviceThatFailsItsTests) {
  const auto device = std::make_shared<FakeDevice>();
  device->fault = Fault::kCorruptsOne;
  EXPECT_THAT([&] { Engine(options_with(Backend::kGpu, {device})); }, fails_with("known-answer"));
  device->fault = Fault::kOutOfMemory;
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

TEST(GpuStart, ThatHangsHoldsUpNobody) {
  const auto released = std::make_shared<std::atomic<bool>>(false);
  EngineOptions options{.gpu_timeout = std::chrono::milliseconds(100)};
  options.find_devices = [released] {
    released->wait(false);
    return DeviceSurvey{};
  };
  {
    Engine engine(options);
    start_gpus_of(engine);
    EXPECT_THAT(engine.status().why_no_gpu, HasSubstr("did not answer within 100 ms"));
  }
  options.backend = Backend::kGpu;
  EXPECT_THAT([&] { Engine{options}; }, fails_with("did not answer"));
  options.backend = Backend::kAuto;
  options.gpu_timeout = std::chrono::hours(1);
  Engine(options).start_gpus();
  *released = true;
  released->notify_all();
}

TEST(GpuStart, NamesTheDriverThatIsNeeded) {
  EXPECT_THAT(cuda::why_driver_is_unfit(12040, 13000), ::testing::AllOf(HasSubstr("CUDA 12.4"), HasSubstr("580")));
  EXPECT_THAT(cuda::why_driver_is_unfit(11080, 12040), HasSubstr("525"));
  EXPECT_EQ(cuda::why_driver_is_unfit(12020, 12040), "");
  EXPECT_EQ(cuda::why_driver_is_unfit(13000, 12040), "");
}

TEST(GpuBatch, AnswersEverySliceWhicheverAllocationFails) {
  const Bytes message = random_bytes(2 * kMiB);
  int faults = 0;
  for (int allocation = 1; allocation < 60; ++allocation) {
    const auto device = std::make_shared<FakeDevice>(0);
    EngineOptions options = options_with(Backend::kGpu, {device, std::make_shared<FakeDevice>(1)});
    options.on_gpu_fault = [&](const std::string& /*fault*/) {
      ++faults;
      throw std::runtime_error("and so does the log");
    };
    options.verify_share = 1.0 / 8;
    Engine engine(options);
    start_gpus_of(engine);
    device->after_hashing = [allocation] { fail_allocation(allocation); };
    ASSERT_EQ(engine.hash(message).digest, hash(message)) << allocation;
  }
  EXPECT_GT(faults, 10);
}

TEST(GpuBatch, GivesNoResultForASliceThatCouldNotBeRead) {
  class Unreadable : public Source {
    void read(uint64_t offset, MutableBytes /*into*/) const override {
      if (offset > 2 * kMiB) throw Error(ErrorKind::kIo, "bad sector");
    }
  };
  Engine engine(options_with(Backend::kGpu, {std::make_shared<FakeDevice>()}));
  EXPECT_THAT([&] { engine.start(Range{std::make_shared<Unreadable>(), 0, 8 * kMiB}).wait(); },
              fails_with("bad sector"));
  const Bytes message = random_bytes(3 * kMiB);
  EXPECT_EQ(engine.hash(message).digest, hash(message));
}

}  // namespace
}  // namespace hopsum::test
