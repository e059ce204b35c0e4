#include "input/file.h"

#include <fcntl.h>

#include <thread>

#include "engine/cores.h"
#include "helpers/support.h"
#include "hopsum/engine.h"

namespace hopsum::test {
namespace {

TEST(FileHashing, SkipsHolesAndKeepsTheStandardDigest) {
  const Scratch scratch;
  std::mt19937_64 random(11);
  Engine engine;
  for (const Algorithm& algorithm : kKeccakFunctions) {
    Bytes image(24 * kMiB + random() % 9000);
    std::filesystem::resize_file(scratch.write("image", ""), image.size());
    for (int island = 0; island < 12; ++island) {
      const Bytes data = random_bytes(1 + random() % 70'000, island);
      const size_t offset = random() % (image.size() - data.size());
      std::ranges::copy(data, &image[offset]);
      scratch.overwrite("image", offset, data);
    }
    const Result result = engine.hash_file(scratch.path("image"), {algorithm});
    EXPECT_EQ(result.digest, hash(image, {algorithm}));
    const auto file = File::open(scratch.path("image"));
    if (!algorithm.is_tree() || file->extent_at(0).end == Extent().end) continue;
    EXPECT_GT(result.usage.at("zeros"), 22 * kMiB);
  }
}

// The digest is k12sum 0.2.1's.
TEST(FileHashing, CountsPastFourGibibytes) {
  const Scratch scratch;
  scratch.write("image", pattern(kMiB));
  const std::string path = scratch.overwrite("image", (uint64_t{1} << 32) + 5, pattern(3 * kMiB));
  const Result result = Engine().hash_file(path);
  EXPECT_EQ(result.size, (uint64_t{1} << 32) + 5 + 3 * kMiB);
  EXPECT_EQ(hex(result.digest), "7eb2a46b5a78525c2ec65ac66196614f4a9092fa067a2a8414610482e5277696");
}

TEST(FileHashing, ReadsAPipeToItsEnd) {
  const Scratch scratch;
  ASSERT_EQ(mkfifo(scratch.path("pipe").c_str(), 0600), 0);
  for (const unsigned threads : {1, 3}) {
    for (const size_t size : {size_t{0}, kMiB, 19 * kMiB + 1}) {
      const Bytes message = random_bytes(size);
      const std::jthread writer([&] { scratch.write("pipe", message); });
      EXPECT_EQ(Engine({.threads = threads}).hash_file(scratch.path("pipe")).digest, hash(message));
    }
  }
}

TEST(FileHashing, ReadsAFileWhoseStatedSizeIsWrong) {
  const std::string content = Scratch().read("/proc/version");
  ASSERT_FALSE(content.empty());
  EXPECT_EQ(Engine().hash_file("/proc/version").digest, hash(bytes_of(content)));
}

TEST(FileHashing, GivesNoDigestForAFileThatChanges) {
  const Scratch scratch;
  Engine engine;
  const std::string path = scratch.write("file", random_bytes(5 * kMiB));
  const auto rewritten = File::open(path);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  scratch.overwrite("file", 77, bytes_of("x"));
  EXPECT_THAT([&] { engine.start(rewritten).wait(); }, fails_with("changed"));

  const auto truncated = File::open(path);
  ASSERT_EQ(truncated->size(), 5 * kMiB);
  std::filesystem::resize_file(path, 2 * kMiB);
  EXPECT_THAT([&] { engine.start(Range{truncated, 0, 5 * kMiB}).wait(); }, fails_with("changed"));
  EXPECT_THAT([&] { Engine().hash_file(scratch.path()); }, fails_with("Is a directory"));
}

TEST(FileHashing, BypassesThePageCache) {
  const Scratch scratch;
  Engine engine;
  for (const size_t size : {size_t{0}, size_t{511}, size_t{512}, kChunkSize + 1, 3 * kMiB + 4097}) {
    const Bytes message = random_bytes(size);
    const std::string path = scratch.write("file", message);
    if (!Descriptor(open(path.c_str(), O_RDONLY | O_DIRECT))) GTEST_SKIP() << "this file system has no direct I/O";
    EXPECT_EQ(engine.start(open_file(path, Caching::kDirect)).wait().first(32), hash(message)) << size;
  }
}

TEST(FileHashing, TakesAnyMixOfCachedAndUncachedPartsAndHoles) {
  const Scratch scratch;
  Bytes image = random_bytes(45 * kMiB + 777);
  std::fill(&image[9 * kMiB + kPageSize], &image[30 * kMiB + kPageSize], 0);
  scratch.write("image", ByteView(image).first(9 * kMiB + kPageSize));
  const std::string path =
      scratch.overwrite("image", 30 * kMiB + kPageSize, ByteView(image).subspan(30 * kMiB + kPageSize));
  Engine engine;
  Bytes copy(image.size());
  for (const size_t start : {size_t{0}, size_t{1}, kPageSize}) {
    const Bytes expected = hash(ByteView(image).subspan(start));
    for (const size_t cached_from : {image.size(), 4 * kMiB, 33 * kMiB}) {
      open_file(path)->read(0, copy);
      evict(path, cached_from);
      EXPECT_EQ(engine.start(Range{open_file(path), start, image.size() - start}).wait().first(32), expected);
    }
  }
}

TEST(FileHashing, StopsWaitingForAPipeWhenCancelled) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor silent(ends[1]);
  Engine engine;
  Operation operation = engine.start(std::make_shared<File>(Descriptor(ends[0])));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  operation.cancel();
  EXPECT_THAT([&] { operation.wait(); }, fails_with("cancelled"));
}

TEST(Cores, FollowTheTightestCgroupQuota) {
  const Scratch scratch;
  scratch.write("v2/a/cpu.max", "250000 100000\n");
  scratch.write("v2/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_quota(scratch.write("member", "0::/a/b\n"), scratch.path("v2")), 2.5);
  EXPECT_EQ(cgroup_quota(scratch.write("member", "0::/\n"), scratch.path("v2")), std::nullopt);
  scratch.write("v1/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  scratch.write("v1/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_quota(scratch.write("member", "5:cpuset:/\n4:cpu,cpuacct:/docker/x\n"), scratch.path("v1")), 0.5);
}

}  // namespace
}  // namespace hopsum::test
