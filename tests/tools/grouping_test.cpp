#include "gpu/grouping.h"

#include <map>

#include "hopsum/cuda.h"
#include "support/support.h"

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

void expect_like_the_model(const GroupingOptions& options, const std::string& backend) {
  for (const auto& [count, size] : {std::pair{2, 32}, {3000, 16}, {3000, 21}, {5000, 32}, {2500, 64}}) {
    const Bytes digests = digests_with_repeats(count, size, size != 16);
    const Groups groups = group_digests(digests, size, options);
    EXPECT_EQ(sets_of(groups), model(digests, size)) << count << " " << size;
    EXPECT_THAT(groups.backend, HasSubstr(backend));
  }
  EXPECT_EQ(group_digests(Bytes(32 * 3000), 32, options).members.size(), 3000);
}

TEST(Grouping, MatchesTheModelOnTheHost) {
  expect_like_the_model({.backend = Backend::kCpu}, "cpu");
  EXPECT_EQ(group_digests({}, 32).size(), 0);
  EXPECT_THAT([] { group_digests(Bytes(33), 32); }, fails_with("whole"));
}

TEST(Grouping, MatchesTheModelOnManyThreadsAndParts) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "prebuilt OpenMP hides its barriers from ThreadSanitizer";
#endif
  const Bytes digests = digests_with_repeats(600'000, 16, true);
  EXPECT_EQ(sets_of(group_digests(digests, 16, {.backend = Backend::kCpu, .threads = 3})), model(digests, 16));
}

TEST(Grouping, TakesNoWrongGroupFromADevice) {
  const Bytes digests = digests_with_repeats(3000, 32, false);
  const auto faulty = [] {
    return GroupingDevice{"gpu0", kMiB, [](std::span<const uint64_t> words, size_t width) {
                            Groups groups = group_part_on_host(words, width, 1);
                            if (words.size() > 100) ++groups.members[0];
                            return groups;
                          }};
  };
  EXPECT_THAT([&] { group_digests(digests, 32, {Backend::kGpu, 1, faulty}); }, fails_with("does not confirm"));
}

TEST(GpuGrouping, MatchesTheModelWholeAndInParts) {
  if (const DeviceSurvey survey = cuda::find_devices(); survey.devices.empty()) GTEST_SKIP() << survey.why_none;
  expect_like_the_model({Backend::kGpu, 1, cuda::open_grouping_device}, "gpu");
  const auto cramped = [] {
    GroupingDevice device = cuda::open_grouping_device();
    device.free_bytes = 200'000;
    return device;
  };
  expect_like_the_model({Backend::kGpu, 1, cramped}, "gpu");
}

}  // namespace
}  // namespace hopsum::test
