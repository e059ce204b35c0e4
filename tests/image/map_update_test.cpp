// The digest of a changed image, from its old map and a list of changes.
#include "image/map_update.h"

#include <cstring>

#include "helpers/map_jobs.h"
#include "image/local_image.h"

namespace hopsum::test {
namespace {

class ChangedImages : public MapJobs {
 protected:
  ChangedImages() {
    scratch_.write("image", random_bytes(kMiB + 100));
    write("image", "map");
    scratch_.overwrite("image", 100'000, bytes_of("new"));
  }

  Bytes true_digest(const std::string& name) { return session_.hash_file(scratch_.path(name)).digest; }
};

TEST_F(ChangedImages, GetTheirDigestAndMapAtAnySize) {
  std::mt19937_64 random(7);
  const size_t sizes[] = {0, 1, 8191, 8192, 8193, 16384, 16385, 11 * 8192 + 100, 30 * kChunkSize};
  for (const size_t old_size : sizes) {
    function_ = {kTrees[old_size % 3], 32, pattern(old_size % 2 * 9000)};
    Bytes old_data = random_bytes(old_size);
    if (old_size > 9 * kChunkSize) std::fill(&old_data[3 * kChunkSize - 5], &old_data[8 * kChunkSize], 0);
    scratch_.write("image", old_data);
    write("image", "map");
    for (const size_t size : sizes) {
      SCOPED_TRACE(::testing::Message() << old_size << " " << size);
      Bytes data = old_data;
      data.resize(size, 1);
      std::string list = "0 0\n";
      for (int count = 0; count < 4 && size > 0; ++count) {
        const size_t offset = random() % size, length = 1 + random() % std::min<size_t>(size - offset, 30'000);
        std::fill_n(&data[offset], length, count % 2);
        list += std::to_string(offset) + " " + std::to_string(length) + "\n";
      }
      scratch_.write("image", data);
      EXPECT_EQ(update("image", "map", list).output.first(32), hash(data, function_.parameters()));
      EXPECT_TRUE(check("image", "updated").ok());
    }
  }
}

TEST_F(ChangedImages, TakeAListInAnyForm) {
  for (const char* list : {"100000 3", "\xEF\xBB\xBF# night\r\n\r\n 100002\t1 # x\r\n0x186A0 2\r\n5 0\r\n",
                           R"([{"offset":0,"length":98304,"type":0,"description":"clean"},
            {"offset":98304,"length":8192,"type":1,"description":"dirty"},
            {"offset":106496,"length":942180,"type":0,"description":"clean"}])",
                           "     0  98304  0  clean\n 98304  8192  1  dirty\n106496  942180  0  clean\n"}) {
    ImageDigest digest = update("image", "map", list);
    EXPECT_EQ(digest.read_bytes(), 2 * kChunkSize + 100) << list;
    EXPECT_EQ(digest.output.first(32), true_digest("image")) << list;
  }
  // What a bitmap leaves out is read.
  EXPECT_EQ(update("image", "map", "0 65536 0 clean\n").output.first(32), true_digest("image"));
}

TEST_F(ChangedImages, RefuseAListThatCannotBeTrusted) {
  for (const auto& [list, words] :
       {std::pair{R"([{"offset":0,"length":1048676,"type":0,"description":"data"}])", "allocation map"},
        {R"([{"start":0,"length":9,"depth":0,"zero":false,"data":true}])", "allocation map"},
        {"0 65536 3 hole,zero", "allocation map"},
        {R"([{"offset":0,"length":9,"type":1}])", "lacks"},
        {R"([{"offset":0,"length":9,"description":"dirty"})", "not valid JSON"},
        {"[[100000, 3]]", "not the list"},
        {"100000 3\n7\n", "line 2: it is not OFFSET LENGTH"},
        {"100000 -3", "not OFFSET LENGTH"},
        {"#\r100000 3\r", "carriage return"},
        {"9000000 1", "another disk"},
        {"200000 3", "offset 98304 differ"},
        {"0 0", "offset 98304 differ"},
        {"", "it is empty"},
        {"# offset length\r\n\r\n  # none\n", "only comments"},
        {"[ ]", "it is empty"},
        {"\xEF\xBB\xBF\r\n", "it is empty"}}) {
    EXPECT_THAT([&] { update("image", "map", list); }, fails_with(words)) << list;
  }
  EXPECT_EQ(update("image", "map", "100000 3", Bytes(32)).is_expected, false);
  EXPECT_THAT(notes_, HasSubstr("not written"));
  for (const auto& entry : std::filesystem::directory_iterator(scratch_.path()))
    EXPECT_THAT(entry.path().filename().string(), ::testing::AnyOf("image", "list", "map"));
}

TEST_F(ChangedImages, ReadTheChangesAndASampleAndNoMore) {
  // Zeros, but for a mark at the start of every other leaf.
  struct MarkedDisk : Source {
    void read(uint64_t offset, MutableBytes into) const override {
      bytes_read += into.size();
      std::memset(into.data(), 0, into.size());
      for (size_t at = 0; at < into.size(); at += kChunkSize) into[at] = (offset + at) / kChunkSize % 2;
    }
    std::optional<uint64_t> size() const override { return 40'000 * kChunkSize; }
    mutable std::atomic<uint64_t> bytes_read = 0;
  };
  const auto disk = std::make_shared<MarkedDisk>();
  std::filesystem::resize_file(scratch_.write("zeros", ""), *disk->size());
  write("zeros", "map");
  const LeafMap base(scratch_.path("map"));
  Ranges changed;  // more than one batch of them
  for (uint64_t leaf = 1; leaf < 40'000; leaf += 2) changed.push_back({leaf * kChunkSize, 1});
  LocalImage on_disk(session_, {disk});
  const Reuse plan = plan_reuse(on_disk, base, changed);
  HashOutput digest = update_digest(on_disk, {}, base, plan, nullptr);
  EXPECT_EQ(digest.size - plan.reused_bytes, 20'001 * kChunkSize);
  EXPECT_EQ(disk->bytes_read, (20'001 + 256) * kChunkSize);
  EXPECT_EQ(digest.first(32), on_disk.hash({}, nullptr, nullptr).digest.first(32));
  changed.resize(10'000);
  EXPECT_THAT([&] { plan_reuse(on_disk, base, changed); }, fails_with("not among the changes"));
}

// Disks of 4 GiB that hold a few islands of data.
class ThinDisks : public ChangedImages {
 protected:
  static constexpr uint64_t kSize = 4096 * kMiB;

  void SetUp() override {
    make("disk", {{100 * kMiB, 4 * kMiB}, {900 * kMiB, 4 * kMiB}});
    if (!open_file(scratch_.path("disk"))->extent_at(0).is_hole) GTEST_SKIP() << "this file system shows no holes";
    write("disk", "map");
  }

  // The same island always has the same bytes.
  void make(const std::string& name, const Ranges& islands) {
    std::filesystem::resize_file(scratch_.write(name, ""), kSize);
    for (const ByteRange island : islands)
      scratch_.overwrite(name, island.offset, random_bytes(island.length, island.offset));
  }

  void shrink_and_grow(const std::string& name, uint64_t cut) {
    for (const uint64_t size : {cut, kSize}) std::filesystem::resize_file(scratch_.path(name), size);
  }
};

TEST_F(ThinDisks, AreRefusedTheMapOfAnother) {
  for (const Ranges& islands :
       std::vector<Ranges>{{},
                           {{50 * kMiB, 10}},
                           {{2000 * kMiB, 10}},
                           {{900 * kMiB, 4 * kMiB}},
                           {{100 * kMiB + 1, 4 * kMiB}, {900 * kMiB + 1, 4 * kMiB}},
                           {{100 * kMiB, 4 * kMiB}, {2000 * kMiB, 10}},
                           {{100 * kMiB, 4 * kMiB}, {500 * kMiB, 10}, {900 * kMiB, 4 * kMiB}}}) {
    make("other", islands);
    EXPECT_THAT([&] { update("other", "map", "0 0"); }, fails_with("the map is of another image"));
    write("other", "other.map");
    EXPECT_THAT([&] { update("disk", "other.map", "0 0"); }, fails_with("the map is of another image"));
  }
}

TEST_F(ThinDisks, TakeTheMapOfACopyWhoseZerosAreStored) {
  make("copy", {{100 * kMiB, 4 * kMiB}, {900 * kMiB, 4 * kMiB}});
  scratch_.overwrite("copy", 300 * kMiB, Bytes(8 * kMiB));
  ImageDigest digest = update("copy", "map", "0 0");
  EXPECT_EQ(digest.read_bytes(), 2 * kChunkSize);
  EXPECT_EQ(digest.output.first(32), true_digest("disk"));
}

TEST_F(ThinDisks, GetTheRightDigestAfterShrinkingAndGrowing) {
  for (const uint64_t cut : {902 * kMiB + 5, 900 * kMiB, 500 * kMiB, 101 * kMiB + 4097, uint64_t{0}}) {
    make("disk", {{100 * kMiB, 4 * kMiB}, {900 * kMiB, 4 * kMiB}});
    shrink_and_grow("disk", cut);
    // These listed writes hide the place of the cut.
    scratch_.overwrite("disk", cut + kChunkSize, Bytes(cut % kMiB == 4097 ? 5 * kMiB / 2 : 3, 1));
    scratch_.overwrite("disk", 3000 * kMiB, bytes_of("new"));
    const std::string list = std::to_string(cut + kChunkSize) + (cut % kMiB == 4097 ? " 2621440\n" : " 3\n") +
                             std::to_string(3000 * kMiB) + " 3";
    notes_.clear();
    EXPECT_EQ(update("disk", "map", list).output.first(32), true_digest("disk")) << cut;
    EXPECT_THAT(notes_, HasSubstr("shrinks and grows again"));
    EXPECT_TRUE(check("disk", "updated").ok()) << cut;
  }
}

TEST_F(ThinDisks, AreRefusedIfACutLeftNoNewHole) {
  shrink_and_grow("disk", 904 * kMiB - 5);
  EXPECT_THAT([&] { update("disk", "map", "0 0"); }, fails_with("not among the changes"));
}

TEST(ByteRanges, SubtractAsSetsOfBytesDo) {
  std::mt19937_64 random(9);
  const auto ranges_of = [](uint64_t bits) {
    Ranges ranges;
    for (uint64_t bit = 0; bit < 64; ++bit) extend(ranges, {bit, bits >> bit & 1});
    return ranges;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const uint64_t one = random() | (trial % 2 * random()), other = random() | (trial / 2 % 2 * random());
    ASSERT_EQ(without(ranges_of(one), ranges_of(other)), ranges_of(one & ~other));
    ASSERT_EQ(in_both(ranges_of(one), ranges_of(other)), ranges_of(one & other));
  }
}

}  // namespace
}  // namespace hopsum::test
