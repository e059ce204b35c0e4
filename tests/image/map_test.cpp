#include "helpers/support.h"
#include "image/local_image.h"
#include "image/map_check.h"
#include "image/map_update.h"
#include "image/map_write.h"
#include "storage/local_storage.h"

namespace hopsum::test {
namespace {

using Ranges = std::vector<ByteRange>;

class LeafMapTest : public ::testing::Test {
 protected:
  HashOutput write_map(const std::string& name, const std::string& data, const Parameters& parameters = {},
                       const MapWriteOptions& options = {}) {
    std::error_code none_yet;
    std::filesystem::rename(scratch_.path(name), scratch_.path(name) + ".hopsum-part", none_yet);
    OutputFile map(scratch_.path(name), false, 0600, kMapPart);
    LocalImage input(engine_, open_disk(storage_.open(data), data, {}, storage_, Caching::kAuto));
    HashOutput output = hash_with_map(input, parameters, map.work(), options);
    map.commit(false);
    return output;
  }

  LeafMap map_of(const std::string& name, const Bytes& data, const Parameters& parameters = {}) {
    EXPECT_EQ(write_map(name, scratch_.write("data", data), parameters).first(32),
              hash(data, {parameters.algorithm, 32, parameters.customization}));
    return LeafMap(scratch_.path(name));
  }

  std::unique_ptr<Image> image_of(ByteView data) {
    return std::make_unique<LocalImage>(engine_,
                                        Disk{std::const_pointer_cast<Source>(range_over_all({&data, 1}).source)});
  }

  static Bytes image(size_t size) {
    Bytes data = random_bytes(size, size);
    if (size > 9 * kChunkSize) std::fill(&data[3 * kChunkSize - 5], &data[8 * kChunkSize], 0);
    return data;
  }

  Scratch scratch_;
  Engine engine_;
  LocalStorage storage_{engine_};
};

TEST_F(LeafMapTest, LocatesDamageInAnyChunkAndProvesItself) {
  for (const size_t size : {0, 1, 8191, 8192, 8193, 16383, 16384, 11 * 8192 + 100}) {
    for (const size_t custom_size : {0, 9000}) {
      const Parameters parameters{kTrees[size % 3], 32, pattern(custom_size)};
      const Bytes data = image(size);
      const LeafMap map = map_of("map", data, parameters);
      EXPECT_TRUE(map.check(*image_of(data), parameters.customization).is_intact());
      for (size_t offset = 0; offset < size; offset += kChunkSize) {
        SCOPED_TRACE(::testing::Message() << size << " " << custom_size << " " << offset);
        Bytes damaged = data;
        const Ranges chunk{{offset, std::min(kChunkSize, size - offset)}};
        damaged[offset + chunk[0].length - 1] ^= 1;
        EXPECT_EQ(map.check(*image_of(damaged), parameters.customization).ranges, chunk);
        EXPECT_EQ(map.check(*image_of(damaged), parameters.customization, {offset, 1}).ranges, chunk);
        EXPECT_EQ(map.check(*image_of(damaged), parameters.customization, {0, 1}).ranges.empty(), offset > 0);
        const LeafMap forged = map_of("forged", damaged, parameters);
        EXPECT_EQ(map.compare(forged).ranges, chunk);
        // The true map is proven by any copy with a sound first chunk; a map fitted to the damage never is.
        EXPECT_EQ(map.implied_digest(*image_of(damaged), parameters)->first(32) == hash(data, parameters), offset > 0);
        EXPECT_NE(forged.implied_digest(*image_of(damaged), parameters)->first(32), hash(data, parameters));
      }
      EXPECT_EQ(map.implied_digest(*image_of(data), parameters)->first(32), hash(data, parameters));
    }
  }
}

TEST_F(LeafMapTest, GivesTheDigestAndTheMapOfAChangedImageOfAnySize) {
  std::mt19937_64 random(7);
  const size_t sizes[] = {0, 1, 8191, 8192, 8193, 16384, 16385, 11 * 8192 + 100, 30 * kChunkSize};
  for (const size_t old_size : sizes) {
    for (const size_t size : sizes) {
      SCOPED_TRACE(::testing::Message() << old_size << " " << size);
      const Parameters parameters{kTrees[random() % 3], 32, pattern(random() % 2 * 9000)};
      Bytes data = image(old_size);
      const LeafMap base = map_of("base", data, parameters);
      data.resize(size, 1);
      Ranges changed;
      for (int count = 0; count < 4 && size > 0; ++count) {
        const size_t offset = random() % size, length = 1 + random() % std::min<size_t>(size - offset, 30'000);
        std::fill_n(&data[offset], length, count % 2);
        changed.push_back({offset, length});
      }
      OutputFile map(scratch_.path("updated"), true, 0600, kMapPart);
      EXPECT_EQ(update_digest(*image_of(data), parameters, base, merged(changed), &map.work()).digest.first(32),
                hash(data, parameters));
      map.commit(false);
      EXPECT_TRUE(map_of("fresh", data, parameters).compare(LeafMap(map.path())).is_intact());
    }
  }
}

TEST_F(LeafMapTest, AnUpdateReadsTheChangesAndASampleAndNoMore) {
  // Zeros, but for a mark in each of some leaves.
  struct Disk : Source {
    void read(uint64_t offset, MutableBytes into) const override {
      bytes_read += into.size();
      std::ranges::fill(into, 0);
      for (size_t at = 0; at < into.size(); at += kChunkSize) into[at] = (offset + at) / kChunkSize % 2 * mark;
    }
    std::optional<uint64_t> size() const override { return 40'000 * kChunkSize; }
    uint8_t mark = 0;
    mutable std::atomic<uint64_t> bytes_read = 0;
  };
  const auto disk = std::make_shared<Disk>();
  std::filesystem::resize_file(scratch_.write("zeros", ""), *disk->size());
  write_map("base", scratch_.path("zeros"));
  const LeafMap base(scratch_.path("base"));
  disk->mark = 1;
  Ranges changed;  // more than one batch of them
  for (uint64_t leaf = 1; leaf < 40'000; leaf += 2) changed.push_back({leaf * kChunkSize, 1});
  LocalImage on_disk(engine_, {disk});
  const UpdatedDigest updated = update_digest(on_disk, {}, base, changed, nullptr);
  EXPECT_EQ((updated.digest.size - updated.reused_bytes), 20'001 * kChunkSize);
  EXPECT_EQ(disk->bytes_read, (updated.digest.size - updated.reused_bytes) + 256 * kChunkSize);
  EXPECT_EQ(updated.digest.first(32), on_disk.hash({}, nullptr, nullptr).digest.first(32));
  changed.resize(10'000);
  EXPECT_THAT([&] { update_digest(on_disk, {}, base, changed, nullptr); }, fails_with("not among the changes"));
}

TEST_F(LeafMapTest, ReportsAChangedLength) {
  Bytes data = image(12 * kChunkSize + 10);
  const LeafMap map = map_of("map", data);
  const Damage shorter = map.check(*image_of(ByteView(data).first(10 * kChunkSize + 1)), {});
  EXPECT_EQ(shorter.ranges, (Ranges{{10 * kChunkSize, 2 * kChunkSize + 10}}));
  data.push_back(0);
  const Damage longer = map.check(*image_of(data), {});
  EXPECT_EQ(longer.ranges, Ranges());
  EXPECT_FALSE(longer.is_intact());
  EXPECT_THAT([&] { map.check(*image_of(data), bytes_of("other")); }, fails_with("another customization"));
}

TEST_F(LeafMapTest, GoesOnPastUnreadableSectorsAndReadsOnlyTheRangeAsked) {
  struct Disk : Source {
    void read(uint64_t offset, MutableBytes into) const override {
      bytes_read += into.size();
      for (const uint64_t bad : {uint64_t{512}, 5 * kChunkSize + 512, 5000 * kChunkSize}) {
        if (offset <= bad && bad < offset + into.size()) throw Error(ErrorKind::kIo, "Input/output error");
      }
      std::copy_n(&data[offset], into.size(), into.data());
    }
    std::optional<uint64_t> size() const override { return data.size(); }
    Bytes data = image(9000 * kChunkSize);
    mutable std::atomic<uint64_t> bytes_read = 0;
  };
  const auto disk = std::make_shared<Disk>();
  const LeafMap map = map_of("map", disk->data);
  LocalImage on_disk(engine_, {disk});
  EXPECT_TRUE(map.check(on_disk, {}, {8500 * kChunkSize + 1, kChunkSize}).is_intact());
  EXPECT_EQ(disk->bytes_read, 2 * kChunkSize);

  const Damage damage = map.check(on_disk, {});
  EXPECT_EQ(damage.ranges, (Ranges{{0, kChunkSize}, {5 * kChunkSize, kChunkSize}, {5000 * kChunkSize, kChunkSize}}));
  EXPECT_EQ(damage.unreadable, damage.ranges);
}

TEST_F(LeafMapTest, IsRefusedByNameWhenTornOrAltered) {
  const Bytes data = image(20 * kChunkSize + 5);
  map_of("map", data);
  const std::string sound = scratch_.read("map");
  std::mt19937_64 random(13);
  for (int trial = 0; trial < 1500; ++trial) {
    std::string altered = sound;
    const size_t at = random() % sound.size();
    if (trial % 3 == 0) altered.resize(at);
    if (trial % 3 == 1) altered[at] = static_cast<char>(altered[at] ^ (1 + random() % 255));
    if (trial % 3 == 2) altered.insert(at, sound.substr(random() % sound.size(), 1 + random() % 60));
    const std::string path = scratch_.write("altered", altered);
    ASSERT_THAT([&] { LeafMap(path).check(*image_of(data), {}); }, fails_with(path)) << trial;
  }
}

TEST_F(LeafMapTest, ResumesFromWhereverItWasCut) {
  const Bytes data = image(9000 * kChunkSize + 5);
  const std::string path = scratch_.write("data", data);
  usleep(30'000);
  write_map("whole", path);
  const std::string whole = scratch_.read("whole");
  uint64_t resumed_at = 0;
  std::string why;
  const MapWriteOptions resume{.resume = true, .on_resume = [&](uint64_t offset, const std::string& why_over) {
                                 resumed_at = offset;
                                 why = why_over;
                               }};
  for (const size_t cut : {size_t{0}, size_t{200}, whole.size() / 2, whole.size() - 1, whole.size()}) {
    scratch_.write("part", whole.substr(0, cut));
    EXPECT_EQ(write_map("part", path, {}, resume).first(32), hash(data));
    EXPECT_TRUE(LeafMap(scratch_.path("whole")).compare(LeafMap(scratch_.path("part"))).is_intact());
    EXPECT_GE(resumed_at + 4200 * kChunkSize, cut / 32 * kChunkSize);
  }

  // The same size and modification time, but other bytes.
  const auto modified = std::filesystem::last_write_time(path);
  std::filesystem::last_write_time(scratch_.overwrite("data", kMiB, bytes_of("changed")), modified);
  EXPECT_EQ(write_map("part", path, {}, resume).first(32), hash(bytes_of(scratch_.read("data"))));
  EXPECT_THAT(why, HasSubstr("changed"));
  scratch_.write("part", "something else entirely");
  write_map("part", path, {}, resume);
  EXPECT_EQ(scratch_.read("part.hopsum-part"), "something else entirely");
}

}  // namespace
}  // namespace hopsum::test
