// Reading from real FUSE mounts and loop devices. These tests are skipped for a user who may not make them.
#include "input/mounts.h"

#include <linux/loop.h>
#include <sys/ioctl.h>

#include "helpers/fuse_mount.h"
#include "hopsum/engine.h"
#include "input/buffer.h"
#include "input/page_cache.h"

namespace hopsum::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

TEST(RemoteMount, HasEachByteReadOnceAndInOrder) {
  for (const size_t size : {size_t{5000}, 100 * kKiB, 70 * kMiB + 5}) {
    const Bytes content = random_bytes(size);
    FuseMount mount(content, size);
    if (!mount.is_mounted()) GTEST_SKIP() << "no FUSE mount can be made";
    Engine engine({.threads = 8});
    EXPECT_EQ(engine.hash_file(mount.file()).digest, hash(content));
    EXPECT_THAT(mount.take_reads(), ElementsAre(Pair(0, size)));

    // The daemon appends a large file in steps.
    const std::shared_ptr<Source> file = open_file(mount.file(), Caching::kDirect);
    OpenOperation operation = engine.open({});
    for (Range rest{file, 0, size}; rest.size > 0;) operation.append(rest.take(std::min(rest.size, 5 * kMiB)));
    operation.close();
    EXPECT_EQ(operation.wait().first(32), hash(content));
    EXPECT_THAT(mount.take_reads(), ElementsAre(Pair(0, size)));
  }
}

TEST(RemoteMount, IsNotAskedAgainForWhatIsCached) {
  const Bytes content = random_bytes(20 * kMiB);
  FuseMount mount(content, content.size());
  if (!mount.is_mounted()) GTEST_SKIP() << "no FUSE mount can be made";
  Scratch().read(mount.file());
  if (!is_surely_cached(Descriptor(open(mount.file().c_str(), O_RDONLY)).get(), 0, 1)) GTEST_SKIP() << "no cachestat";
  evict(mount.file(), 2 * kMiB);
  mount.take_reads();
  EXPECT_EQ(Engine().hash_file(mount.file()).digest, hash(content));
  EXPECT_THAT(mount.take_reads(), ElementsAre(Pair(0, 8 * kMiB)));
}

TEST(RemoteMount, NeverGivesAWrongDigestForAMisstatedSize) {
  const Bytes content = random_bytes(100 * kKiB);
  for (const uint64_t stated : {size_t{0}, kPageSize, 64 * kKiB, 100 * kKiB - 1, 200 * kKiB}) {
    const FuseMount mount(content, stated);
    if (!mount.is_mounted()) GTEST_SKIP() << "no FUSE mount can be made";
    if (stated <= kPageSize) {
      EXPECT_EQ(Engine().hash_file(mount.file()).digest, hash(content));
    } else {
      EXPECT_THROW(Engine().hash_file(mount.file()), Error) << stated;
    }
  }
}

TEST(DirectReads, SuitADeviceOfAnySectorSize) {
  const Scratch scratch;
  const Bytes content = random_bytes(9 * kMiB);
  const Descriptor file(open(scratch.write("disk", content).c_str(), O_RDONLY));
  const int number = ioctl(Descriptor(open("/dev/loop-control", O_RDWR)).get(), LOOP_CTL_GET_FREE);
  const std::string path = "/dev/loop" + std::to_string(number);
  const Descriptor device(open(path.c_str(), O_RDONLY));
  loop_config config{};
  config.fd = file.get();
  config.info.lo_flags = LO_FLAGS_AUTOCLEAR;
  if (ioctl(device.get(), LOOP_CONFIGURE, &config) != 0) GTEST_SKIP() << "no loop device can be made";
  Engine engine;
  for (const size_t sector_size : {512, 4096, 16384, 65536}) {
    if (ioctl(device.get(), LOOP_SET_BLOCK_SIZE, sector_size) != 0) GTEST_SKIP() << "no sectors of " << sector_size;
    EXPECT_EQ(direct_read_alignment(device.get(), true), std::max(sector_size, kPageSize));
    for (const size_t start : {size_t{0}, size_t{1}, kPageSize, kChunkSize}) {
      const Range range{open_file(path, Caching::kDirect), start, content.size() - 2 * start};
      EXPECT_EQ(engine.start(range).wait().first(32), hash(ByteView(content).subspan(start, range.size)))
          << sector_size << " " << start;
    }
  }
}

}  // namespace
}  // namespace hopsum::test
