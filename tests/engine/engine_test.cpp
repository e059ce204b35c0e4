// One suite for every back end. The CUDA instances are skipped on a machine with no GPU.
#include <thread>

#include "helpers/fake_device.h"
#include "helpers/reference.h"
#include "helpers/support.h"
#include "hopsum/cuda.h"

namespace hopsum::test {
namespace {

class EngineOn : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string& name = GetParam();
    const Backend backend = name.ends_with("auto") ? Backend::kAuto : Backend::kGpu;
    if (name.starts_with("cpu")) {
      options_ = {.backend = Backend::kCpu, .threads = name == "cpu-1" ? 1U : 4U};
    } else if (name.starts_with("fake")) {
      options_ = options_with(backend, {std::make_shared<FakeDevice>(0), std::make_shared<FakeDevice>(1)});
    } else {
      const DeviceSurvey survey = cuda::find_devices();
      if (survey.devices.empty()) GTEST_SKIP() << survey.why_none;
      options_ = options_with(backend, survey.devices);
    }
    options_.on_gpu_fault = [](const std::string& fault) { ADD_FAILURE() << fault; };
  }

  EngineOptions options_;
};
INSTANTIATE_TEST_SUITE_P(Backends, EngineOn, ::testing::Values("cpu-1", "cpu-4", "fake-gpu", "fake-auto"));
INSTANTIATE_TEST_SUITE_P(Gpu, EngineOn, ::testing::Values("cuda-gpu", "cuda-auto"));

TEST_P(EngineOn, GivesTheKnownAnswers) {
  Engine engine(options_);
  for (const KnownAnswer& answer : known_answers()) {
    EXPECT_TRUE(answer.matches(engine.hash(answer.message, answer.parameters).digest)) << answer.line;
    if (answer.message.size() > 100'000) continue;
    const ByteView message = answer.message;
    EXPECT_TRUE(answer.matches(engine.hash_batch({&message, 1}, answer.parameters).digest)) << answer.line;
  }
}

// In leaves after the first chunk: a warp, a block, a slice and a batch.
TEST_P(EngineOn, MatchesTheReferenceAroundEveryUnitOfWork) {
  Engine engine(options_);
  std::mt19937_64 random(8);
  const Bytes data = random_bytes(643 * kChunkSize);
  for (const Algorithm& algorithm : kTrees) {
    for (const size_t leaves : {0, 1, 31, 32, 33, 64, 65, 127, 128, 129, 640, 641}) {
      const ByteView message(data.data(), (leaves + 1) * kChunkSize - 1 + random() % 3);
      const Parameters parameters{algorithm, 40, pattern(random() % 2 * (random() % 9000))};
      const Result result = engine.hash(message, parameters);
      ASSERT_EQ(result.digest, expected_digest(message, parameters)) << algorithm.name << " " << message.size();
      uint64_t accounted = 0;
      for (const auto& [backend, bytes] : result.usage) accounted += bytes;
      EXPECT_EQ(accounted, message.size());
      if (options_.backend != Backend::kGpu) continue;
      EXPECT_LT(result.usage.at("cpu"), 2 * kChunkSize);
    }
  }
}

TEST_P(EngineOn, TakesAnySequenceOfDataAndZeros) {
  Engine engine(options_);
  start_gpus_of(engine);
  std::mt19937_64 random(9);
  for (int trial = 0; trial < 20; ++trial) {
    const Parameters parameters{kKeccakFunctions[trial % 5]};
    OpenOperation operation = engine.open(parameters);
    Bytes message;
    for (int part = 0; part < 12; ++part) {
      const size_t size = random() % 4 == 0 ? kChunkSize * (random() % 3) : random() % (size_t{2} << random() % 21);
      const bool zeros = random() % 3 == 0;
      const Bytes bytes = zeros ? Bytes(size) : random_bytes(size, random());
      operation.append(zeros ? range_of_zeros(size) : range_owning(bytes));
      message.insert(message.end(), bytes.begin(), bytes.end());
    }
    operation.close();
    ASSERT_EQ(operation.wait().first(parameters.length), hash(message, parameters)) << trial;
  }
}

TEST_P(EngineOn, HashesBatchesOfMixedSizes) {
  Engine engine(options_);
  std::mt19937_64 random(10);
  const Bytes data = random_bytes(3 * kMiB);
  std::vector<ByteView> messages{{}, {data.data(), 8191}, {data.data() + 1, 8192}, data, {data.data() + 3, 2 * kMiB}};
  for (int index = 0; index < 1500; ++index)
    messages.emplace_back(&data[random() % kMiB], random() % (2 << random() % 15));
  for (const Algorithm& algorithm : kKeccakFunctions) {
    const Parameters parameters{algorithm, algorithm == kM14 ? 150U : 33U, pattern(algorithm == kKt256 ? 300 : 0)};
    Bytes expected;
    for (const ByteView message : messages) reference::append(expected, hash(message, parameters));
    EXPECT_EQ(engine.hash_batch(messages, parameters).digest, expected) << algorithm.name;
  }
  EXPECT_TRUE(engine.hash_batch({}).digest.empty());
}

TEST_P(EngineOn, KeepsConcurrentMessagesApart) {
  Engine engine(options_);
  std::vector<std::jthread> callers;
  callers.reserve(6);
  for (size_t caller = 0; caller < 6; ++caller) {
    callers.emplace_back([&engine, caller] {
      const Bytes message = random_bytes(4 * kMiB + 100'000 * caller, caller);
      const Parameters parameters{kTrees[caller % 2]};
      EXPECT_EQ(engine.hash(message, parameters).digest, hash(message, parameters));
    });
  }
}

TEST_P(EngineOn, ReleasesEverySourceOfAnAbandonedMessage) {
  Engine engine(options_);
  const auto data = std::make_shared<Bytes>(random_bytes(20 * kMiB));
  for (int trial = 0; trial < 5; ++trial) {
    engine.start(range_over(*data, data));
    EXPECT_EQ(data.use_count(), 1);
  }
}

TEST_P(EngineOn, RunsAnOperationByItselfAndHandsOverItsChainingValues) {
  struct Collector : Consumer {
    void on_chaining_values(ByteView more) override { cvs.insert(cvs.end(), more.begin(), more.end()); }
    Bytes cvs;
  };
  Engine engine(options_);
  const Bytes message = random_bytes(5 * kMiB + 9);
  const auto collector = std::make_shared<Collector>();
  Operation operation = engine.start(range_over(message), {}, {.consumer = collector});
  while (operation.progress().done_bytes < message.size()) std::this_thread::yield();
  EXPECT_EQ(operation.wait().first(32), hash(message));
  EXPECT_EQ(collector->cvs, hash_leaves(ByteView(message).first(5 * kMiB).subspan(kChunkSize)));

  Operation endless = engine.start(range_of_zeros(uint64_t{1} << 60));
  endless.cancel();
  EXPECT_THAT([&] { endless.wait(); }, fails_with("cancelled"));
  EXPECT_THAT([&] { engine.hash_runs({{range_over(message), {1, 2}}}); }, fails_with("do not add up"));
}

}  // namespace
}  // namespace hopsum::test
