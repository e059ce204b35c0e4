#include "gpu/grouping.h"

#include <map>

#include "helpers/cuda_spy.h"
#include "helpers/fake_device.h"
#include "helpers/support.h"
#include "hopsum/cuda.h"

namespace hopsum::test {
namespace {

using Sets = std::vector<std::vector<uint32_t>>;

// Many differ in only their last byte, which a sort on a prefix would miss.
Bytes digests_with_repeats(size_t count, size_t size, bool near_misses) {
  std::mt19937_64 random(count);
  Bytes digests = random_bytes(count * size);
  for (size_t index = 1; index < count; ++index) {
    if (random() % 4 != 0) continue;
    std::copy_n(&digests[random() % index * size], size, &digests[index * size]);
    if (near_misses) digests[index * size + size - 1] ^= random() % 2;
  }
  return digests;
}

Sets model(const Bytes& digests, size_t size) {
  std::map<std::string_view, std::vector<uint32_t>> members;
  for (size_t index = 0; index < digests.size() / size; ++index)
    members[chars_of(digests).substr(index * size, size)].push_back(index);
  Sets sets;
  for (const auto& [digest, indices] : members) {
    if (indices.size() > 1) sets.push_back(indices);
  }
  std::ranges::sort(sets);
  return sets;
}

Sets sets_of(const Groups& groups) {
  Sets sets;
  for (size_t group = 0; group < groups.size(); ++group) sets.emplace_back(groups[group].begin(), groups[group].end());
  return sets;
}

void expect_like_the_model(Engine& engine, const GroupingOptions& options, const std::string& backend) {
  for (const auto& [count, size] : {std::pair{2, 32}, {3000, 16}, {3000, 21}, {5000, 32}, {2500, 64}}) {
    const Bytes digests = digests_with_repeats(count, size, size != 16);
    const Groups groups = group_digests(engine, digests, size, options);
    EXPECT_EQ(sets_of(groups), model(digests, size)) << count << " " << size;
    EXPECT_THAT(groups.backend, HasSubstr(backend));
  }
  EXPECT_EQ(group_digests(engine, Bytes(32 * 3000), 32, options).members.size(), 3000);
}

TEST(Grouping, MatchesTheModelOnTheHost) {
  Engine engine({.backend = Backend::kCpu, .threads = 3});
  expect_like_the_model(engine, {}, "cpu");
  EXPECT_EQ(group_digests(engine, {}, 32).size(), 0);
  EXPECT_THAT([&] { group_digests(engine, Bytes(33), 32); }, fails_with("whole"));
}

TEST(Grouping, MatchesTheModelOnManyThreadsAndParts) {
  const Bytes digests = digests_with_repeats(600'000, 16, true);
  Engine engine({.backend = Backend::kCpu, .threads = 3});
  EXPECT_EQ(sets_of(group_digests(engine, digests, 16)), model(digests, 16));
}

// `spoil` gets the groups of each real part, and may hang, throw or change them.
GroupingOptions on_a_fake_gpu(const std::function<void(Groups&)>& spoil) {
  const auto group = [spoil](std::span<const uint64_t> words, size_t width) {
    Groups groups = group_part_on_host(words, width, 1);
    if (words.size() > 100) spoil(groups);
    return groups;
  };
  return {{[] { return 16 * kMiB; }, group}};
}

TEST(Grouping, TakesNoWrongGroupFromADeviceAndNeverUsesItAgain) {
  const Bytes digests = digests_with_repeats(3000, 32, false);
  Engine engine(options_with(Backend::kGpu, {std::make_shared<FakeDevice>(0), std::make_shared<FakeDevice>(1)}));
  std::atomic<int> parts = 0;
  const GroupingOptions wrong_once = on_a_fake_gpu([&](Groups& groups) { groups.members[0] += parts++ == 0 ? 1 : 0; });
  for (int run = 0; run < 3; ++run) {
    const Groups groups = group_digests(engine, digests, 32, wrong_once);
    EXPECT_EQ(sets_of(groups), model(digests, 32));
    EXPECT_EQ(groups.backend, "gpu1");
  }
  EXPECT_THAT(engine.status().devices.at(1).fault, HasSubstr("does not confirm"));
  const GroupingOptions wrong = on_a_fake_gpu([](Groups& groups) { ++groups.members[0]; });
  EXPECT_THAT([&] { group_digests(engine, digests, 32, wrong); }, fails_with("does not confirm"));
  EXPECT_FALSE(engine.status().can_serve);
}

TEST(Grouping, GivesUpOnADeviceThatHangs) {
  EngineOptions options = options_with(Backend::kGpu, {std::make_shared<FakeDevice>()});
  options.gpu_timeout = std::chrono::seconds(1);
  Engine engine(options);
  const auto released = std::make_shared<std::atomic<bool>>(false);
  const GroupingOptions hanging = on_a_fake_gpu([released](Groups& /*groups*/) { released->wait(false); });
  EXPECT_THAT([&] { group_digests(engine, digests_with_repeats(3000, 32, false), 32, hanging); },
              fails_with("did not answer within 1000 ms"));
  *released = true;
  released->notify_all();
}

TEST(Grouping, OpensOnlyTheDeviceThatItUses) {
  const auto first = std::make_shared<FakeDevice>(0), second = std::make_shared<FakeDevice>(1);
  EngineOptions options = options_with(Backend::kAuto, {first, second});
  options.gpu_start_bytes.reset();
  Engine engine(options);
  EXPECT_EQ(group_digests(engine, digests_with_repeats(3000, 32, false), 32, on_a_fake_gpu({})).backend, "cpu");
  EXPECT_EQ(first->queues_opened, 0);
  engine.run_on_gpu([](int gpu) { EXPECT_EQ(gpu, 0); });
  EXPECT_EQ(second->queues_opened, 0);
}

class GpuGroupingTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const DeviceSurvey survey = cuda::find_devices(); survey.devices.empty()) GTEST_SKIP() << survey.why_none;
    engine_.emplace(EngineOptions{.backend = Backend::kGpu, .find_devices = cuda::find_devices});
  }

  std::optional<Engine> engine_;
};

TEST_F(GpuGroupingTest, MatchesTheModelWholeAndInParts) {
  expect_like_the_model(*engine_, {cuda::gpu_grouping()}, "gpu");
  expect_like_the_model(*engine_, {{[] { return 200'000; }, cuda::gpu_grouping().group}}, "gpu");
}

TEST_F(GpuGroupingTest, SurvivesMemoryThatCannotBeFreed) {
  freeing_fails = true;
  expect_like_the_model(*engine_, {cuda::gpu_grouping()}, "gpu");
  freeing_fails = false;
}

}  // namespace
}  // namespace hopsum::test
