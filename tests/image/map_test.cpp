// Writing, checking, comparing and resuming maps.
#include "helpers/fuse_mount.h"
#include "helpers/map_jobs.h"
#include "image/local_image.h"
#include "image/map_check.h"

namespace hopsum::test {
namespace {

class Maps : public MapJobs {
 protected:
  // Writes the image `name` and its map, `name`.map.
  Bytes write_both(const std::string& name, const Bytes& data) {
    scratch_.write(name, data);
    Bytes digest = write(name, name + ".map");
    const Parameters parameters = function_.parameters();
    EXPECT_EQ(digest, hash(data, {parameters.algorithm, 32, parameters.customization}));
    return digest;
  }

  static Bytes data_with_zeros(size_t size) {
    Bytes data = random_bytes(size, size);
    if (size > 9 * kChunkSize) std::fill(&data[3 * kChunkSize - 5], &data[8 * kChunkSize], 0);
    return data;
  }
};

TEST_F(Maps, LocateDamageInAnyChunkAndProveThemselves) {
  for (const size_t size : {0, 1, 8191, 8192, 8193, 16383, 16384, 11 * 8192 + 100}) {
    for (const size_t custom_size : {0, 9000}) {
      function_ = {kTrees[size % 3], 32, pattern(custom_size)};
      const Bytes data = data_with_zeros(size), digest = write_both("good", data);
      EXPECT_TRUE(check("good", "good.map", {0, UINT64_MAX}, digest).ok());
      for (size_t offset = 0; offset < size; offset += kChunkSize) {
        SCOPED_TRACE(::testing::Message() << size << " " << custom_size << " " << offset);
        Bytes damaged = data;
        const Ranges chunk{{offset, std::min(kChunkSize, size - offset)}};
        damaged[offset + chunk[0].length - 1] ^= 1;
        write_both("bad", damaged);
        EXPECT_EQ(check("bad", "good.map").ranges, chunk);
        EXPECT_EQ(check("bad", "good.map", {offset, 1}).ranges, chunk);
        EXPECT_EQ(check("bad", "good.map", {0, 1}).ranges.empty(), offset > 0);
        EXPECT_EQ(compare("good.map", "bad.map").ranges, chunk);
        // Any copy with a good first chunk proves the true map. A map that was fitted to the damage is never proven.
        EXPECT_EQ(check("bad", "good.map", {0, 1}, digest).is_proven, offset > 0);
        EXPECT_EQ(check("bad", "bad.map", {0, 1}, digest).is_proven, false);
      }
    }
  }
}

TEST_F(Maps, ReportAChangedLength) {
  Bytes data = data_with_zeros(12 * kChunkSize + 10);
  write_both("image", data);
  scratch_.write("short", ByteView(data).first(10 * kChunkSize + 1));
  EXPECT_EQ(check("short", "image.map").ranges, (Ranges{{10 * kChunkSize, 2 * kChunkSize + 10}}));
  EXPECT_FALSE(check("short", "image.map", {0, kChunkSize}).ok());
  data.push_back(0);
  scratch_.write("long", data);
  EXPECT_EQ(check("long", "image.map").ranges, Ranges());
  EXPECT_FALSE(check("long", "image.map").ok());
  EXPECT_FALSE(check("long", "image.map", {0, kMiB}).ok());
  EXPECT_TRUE(check("long", "image.map", {0, data.size() - 1}).ok());  // as on a larger device
}

TEST_F(Maps, AreRefusedForAnotherFunction) {
  write_both("image", pattern(kMiB));
  function_.customization = pattern(1);
  EXPECT_THAT([&] { check("image", "image.map"); }, fails_with("another customization"));
  EXPECT_THAT([&] { update("image", "image.map", "0 0"); }, fails_with("another customization"));
  write("image", "other.map");
  EXPECT_THAT([&] { compare("image.map", "other.map"); }, fails_with("different functions"));
  function_ = {kKt256};
  EXPECT_THAT([&] { update("image", "image.map", "0 0"); }, fails_with("the map is for kt128"));
  function_ = {kTurboShake128};
  EXPECT_THAT([&] { write("image", "other.map"); }, fails_with("have leaves to map"));
}

TEST_F(Maps, GoOnPastUnreadableSectorsAndReadOnlyTheRangeAsked) {
  struct BadDisk : Source {
    void read(uint64_t offset, MutableBytes into) const override {
      bytes_read += into.size();
      for (const uint64_t bad : {uint64_t{512}, 5 * kChunkSize + 512, 500 * kChunkSize}) {
        if (offset <= bad && bad < offset + into.size()) throw Error(ErrorKind::kIo, "Input/output error");
      }
      std::copy_n(&data[offset], into.size(), into.data());
    }
    std::optional<uint64_t> size() const override { return data.size(); }
    Bytes data = data_with_zeros(900 * kChunkSize);
    mutable std::atomic<uint64_t> bytes_read = 0;
  };
  const auto disk = std::make_shared<BadDisk>();
  write_both("image", disk->data);
  const LeafMap map(scratch_.path("image.map"));
  LocalImage on_disk(session_, {disk});
  EXPECT_TRUE(map.check(on_disk, {}, {850 * kChunkSize + 1, kChunkSize}).is_intact());
  EXPECT_EQ(disk->bytes_read, 2 * kChunkSize);

  const Damage damage = map.check(on_disk, {});
  EXPECT_EQ(damage.ranges, (Ranges{{0, kChunkSize}, {5 * kChunkSize, kChunkSize}, {500 * kChunkSize, kChunkSize}}));
  EXPECT_EQ(damage.unreadable, damage.ranges);
}

TEST_F(Maps, ReadARemoteImageOnceAndInOrder) {
  const Bytes data = pattern(9 * kMiB + 5);
  FuseMount mount(data, data.size());
  if (!mount.is_mounted()) GTEST_SKIP() << "no FUSE mount can be made";
  const std::vector<FuseMount::Read> once{{0, data.size()}};
  EXPECT_EQ(write(mount.file(), "map"), hash(data));
  EXPECT_EQ(mount.take_reads(), once);
  EXPECT_TRUE(check(mount.file(), "map").ok());
  EXPECT_EQ(mount.take_reads(), once);
}

TEST_F(Maps, AreRefusedByNameWhenTornOrAltered) {
  write_both("image", data_with_zeros(20 * kChunkSize + 5));
  const std::string whole = scratch_.read("image.map");
  std::mt19937_64 random(13);
  for (int trial = 0; trial < 900; ++trial) {
    std::string altered = whole;
    const size_t at = random() % whole.size();
    if (trial % 3 == 0) altered.resize(at);
    if (trial % 3 == 1) altered[at] = static_cast<char>(altered[at] ^ (1 + random() % 255));
    if (trial % 3 == 2) altered.insert(at, whole.substr(random() % whole.size(), 1 + random() % 60));
    const std::string name = "altered" + std::to_string(trial), path = scratch_.write(name, altered);
    ASSERT_THAT([&] { check("image", name); }, fails_with(path)) << trial;
  }
}

TEST_F(Maps, ResumeFromWhereverTheyWereTorn) {
  scratch_.write("image", pattern(kMiB));
  for (uint64_t island = 1; island < 16; ++island) scratch_.overwrite("image", island * 4 * kMiB, pattern(kMiB / 2));
  let_the_clock_tick();
  const Bytes digest = write("image", "whole");
  const std::string whole = scratch_.read("whole");
  EXPECT_EQ(resume("image", "map", ""), digest);
  EXPECT_THAT(notes_, HasSubstr("no earlier work"));
  for (const size_t cut : {size_t{200}, size_t{4096}, size_t{8192}, whole.size() / 2, whole.size() - 1, whole.size()}) {
    EXPECT_EQ(resume("image", "map", whole.substr(0, cut)), digest) << cut;
    EXPECT_THAT(notes_, HasSubstr(cut >= whole.size() - 1 ? "resuming after 60.5 MiB" : "resuming after"));
    EXPECT_TRUE(compare("whole", "map").ok()) << cut;
  }
}

TEST_F(Maps, StartOverUnlessTheUnfinishedMapIsOfTheSameBytes) {
  write_both("image", pattern(kMiB));
  const std::string unfinished = scratch_.read("image.map"), path = scratch_.path("image");
  const auto modified = std::filesystem::last_write_time(path);
  std::filesystem::last_write_time(scratch_.overwrite("image", 100'000, bytes_of("changed")), modified);
  const Bytes digest = hash(bytes_of(scratch_.read("image")));
  EXPECT_EQ(resume("image", "map", unfinished), digest);
  EXPECT_THAT(notes_, HasSubstr("starting over: it has changed"));

  update("image", "map", "0 0");
  EXPECT_EQ(resume("image", "map", scratch_.read("updated")), digest);
  EXPECT_THAT(notes_, HasSubstr("starting over: the earlier run took leaves from a base map"));

  EXPECT_EQ(resume("image", "map", "a file of the user's"), digest);
  EXPECT_EQ(scratch_.read("map.hopsum-part"), "a file of the user's");
}

}  // namespace
}  // namespace hopsum::test
