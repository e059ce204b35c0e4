// Pinned and device memory through the one pipeline, on a fake GPU.
#include "helpers/fake_device.h"
#include "helpers/support.h"

namespace hopsum::test {
namespace {

class Segments : public ::testing::Test {
 protected:
  std::shared_ptr<FakeDevice> first_ = std::make_shared<FakeDevice>(0), second_ = std::make_shared<FakeDevice>(1);
};

TEST_F(Segments, OfPinnedMemoryAreNotStaged) {
  Engine engine(options_with(Backend::kGpu, {first_}));
  start_gpus_of(engine);
  const uint64_t for_the_self_test = first_->staged_bytes;
  const Bytes data = random_bytes(12 * kMiB);
  const Range pinned = range_over({data.data(), Memory::Kind::kPinned}, data.size());
  EXPECT_EQ(engine.start(pinned).wait().first(32), hash(data));
  const Result items = engine.hash_runs({{pinned, std::vector<uint64_t>(3072, 4096)}});
  EXPECT_EQ(copy_of(ByteView(items.digest).last(32)), hash(ByteView(data).last(4096)));
  EXPECT_EQ(items.usage, (Usage{{"gpu0", data.size()}}));
  EXPECT_EQ(first_->staged_bytes, for_the_self_test);
}

TEST_F(Segments, OfAModelsTensorsStayOnTheirGpuAndShareFewLaunches) {
  std::mt19937_64 random(22);
  const Bytes data = random_bytes(40 * kMiB);
  const Range resident = second_->upload(data);
  std::vector<std::pair<size_t, size_t>> tensors{
      {0, 0}, {1, 1}, {3, 8192}, {8, 65536}, {5, 65537}, {0, 9 * kChunkSize}, {7, 30 * kMiB}};
  for (int index = 0; index < 60; ++index)
    tensors.emplace_back(random() % kMiB, random() % (size_t{64} << random() % 17));

  EngineOptions options = options_with(Backend::kAuto, {first_, second_});
  options.gpu_start_bytes.reset();
  Engine engine(options);
  for (const Algorithm& algorithm : kTrees) {
    const Parameters parameters{algorithm, algorithm == kM14 ? 300U : 32U, pattern(algorithm == kKt256 ? 9000 : 0)};
    std::vector<MessageRun> messages;
    Bytes expected;
    for (const auto& [offset, size] : tensors) {
      messages.push_back({resident.part(offset, size)});
      std::ranges::copy(hash(ByteView(data).subspan(offset, size), parameters), std::back_inserter(expected));
    }
    const uint64_t launches = second_->leaf_launches, downloaded = second_->downloaded_bytes;
    const Result result = engine.hash_runs(messages, parameters);
    EXPECT_EQ(result.digest, expected) << algorithm.name;
    EXPECT_GT(result.usage.at("gpu1"), result.size / 100 * 98);
    EXPECT_LE(second_->leaf_launches - launches, 16);
    EXPECT_LT(second_->downloaded_bytes - downloaded, result.size / 20);
  }
  EXPECT_EQ(first_->queues_opened, 0);
}

TEST_F(Segments, ReturnWithTheirSampleAndTailsInOneRoundTripABatch) {
  Engine engine(options_with(Backend::kGpu, {first_}));
  const Bytes data = random_bytes(4 * kMiB + 5);
  const Range resident = first_->upload(data);
  const uint64_t for_the_self_test = first_->round_trips;
  EXPECT_EQ(engine.start(resident).wait().first(32), hash(data));
  EXPECT_EQ(first_->round_trips - for_the_self_test, engine.status().batches);
}

TEST_F(Segments, OfManySmallMessagesThatLieApartShareRoundTrips) {
  Engine engine(options_with(Backend::kGpu, {first_}));
  const Bytes data = random_bytes(kMiB);
  const Range resident = first_->upload(data);
  std::mt19937_64 random(25);
  std::vector<MessageRun> messages;
  std::vector<ByteView> on_host;
  for (int index = 0; index < 5000; ++index) {
    const size_t size = index % 1000 == 998 ? 100'000 : index % 7 == 0 || index == 4999 ? 0 : random() % 400;
    const size_t offset = random() % (kMiB - size);
    messages.push_back({resident.part(offset, size)});
    on_host.push_back(ByteView(data).subspan(offset, size));
  }
  EXPECT_EQ(engine.hash_runs(messages).digest, hash_batch(on_host));
  EXPECT_LE(engine.status().batches, 16);
  EXPECT_EQ(engine.status().pinned_bytes, 0);
}

TEST_F(Segments, OnTheHostAndOnAGpuMakeOneMessage) {
  const Bytes data = random_bytes(3 * kMiB);
  const Range resident = first_->upload(data);
  Engine engine(options_with(Backend::kAuto, {first_}));
  std::mt19937_64 random(23);
  for (const Algorithm& algorithm : kKeccakFunctions) {
    OpenOperation operation = engine.open({algorithm});
    for (size_t offset = 0, size = 0; offset < data.size(); offset += size) {
      size = std::min<size_t>(data.size() - offset, random() % (size_t{1024} << random() % 11));
      operation.append(random() % 2 == 0 ? resident.part(offset, size)
                                         : range_over(ByteView(data).subspan(offset, size)));
    }
    operation.close();
    EXPECT_EQ(operation.wait().first(32), hash(data, {algorithm, 32})) << algorithm.name;
  }
}

TEST_F(Segments, OnAFaultyGpuGiveNoDigest) {
  const Range resident = first_->upload(random_bytes(2 * kMiB));
  for (const auto fault : {FakeDevice::Fault::kThrows, FakeDevice::Fault::kCorruptsAll, FakeDevice::Fault::kHangs}) {
    first_->fault = FakeDevice::Fault::kNone;
    EngineOptions options = options_with(Backend::kAuto, {first_, second_});
    options.gpu_timeout = std::chrono::seconds(1);
    Engine engine(options);
    engine.start(resident).wait();
    first_->fault = fault;
    EXPECT_THAT([&] { engine.hash_runs({{resident}, {resident}}); }, fails_with("no usable GPU: gpu0"));
  }
  first_->fault = FakeDevice::Fault::kNone;
  EXPECT_THAT([&] { Engine({.backend = Backend::kCpu}).start(resident).wait(); },
              fails_with("the back end is the CPU"));
}

TEST_F(Segments, DoNotWaitLongForAGpuThatHangsAfterItsFirstStart) {
  EngineOptions options = options_with(Backend::kAuto, {first_});
  options.gpu_timeout = std::chrono::seconds(1);
  Engine engine(options);
  start_gpus_of(engine);
  first_->fault = FakeDevice::Fault::kHangs;
  EXPECT_THAT([&] { engine.start(first_->upload(Bytes(kMiB))).wait(); }, fails_with("did not answer within 1000 ms"));
  first_->fault = FakeDevice::Fault::kNone;
}

TEST_F(Segments, OfOneMessageAreSharedBetweenTheCpuAndAGpu) {
  Engine engine(options_with(Backend::kAuto, {first_}));
  start_gpus_of(engine);
  const Bytes message = random_bytes(128 * kMiB);
  const Result result = engine.hash(message);
  EXPECT_EQ(result.digest, hash(message));
  EXPECT_GE(result.usage.at("gpu0"), kMiB);
  EXPECT_GE(result.usage.at("cpu"), kMiB);
}

TEST_F(Segments, ThatDoNotFitABatchAreRefused) {
  struct Coarse : Source {
    void read(uint64_t /*offset*/, MutableBytes into) const override { std::ranges::fill(into, 7); }
    uint64_t slice_size() const override { return 6 * kMiB; }
  };
  const Range message{std::make_shared<Coarse>(), 0, 200 * kMiB};
  EXPECT_THAT([&] { Engine(options_with(Backend::kGpu, {first_})).start(message).wait(); },
              fails_with("larger than a GPU batch"));
  Engine engine(options_with(Backend::kAuto, {first_}));
  start_gpus_of(engine);
  EXPECT_EQ(engine.start(message).wait().first(32), hash(Bytes(message.size, 7)));
}

}  // namespace
}  // namespace hopsum::test
