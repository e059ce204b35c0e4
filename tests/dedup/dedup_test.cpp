#include <cstring>
#include <set>

#include "core/kernel.h"
#include "dedup/chunks/chunker.h"
#include "dedup/jobs.h"
#include "helpers/fuse_mount.h"

namespace hopsum::test {
namespace {

// As docs/formats.md defines them, a byte at a time.
std::vector<size_t> plain_chunks(ByteView data, size_t average) {
  static const Bytes kTable = expected_digest(bytes_of("hopsum gear table 1"), {kKt128, 128});
  const int bits = std::countr_zero(average);
  std::vector<size_t> sizes;
  uint32_t hash = 0;
  size_t size = 0;
  for (const uint8_t byte : data) {
    uint32_t low = 0, high = 0;
    std::memcpy(&low, &kTable[4 * (byte % 16)], 4);
    std::memcpy(&high, &kTable[64 + 4 * (byte / 16)], 4);
    hash = 2 * hash + (low ^ high);
    ++size;
    const int needed = size < average * 13 / 16 ? bits + 2 : bits - 2;
    if (size == 4 * average || (size >= average / 4 && std::countl_zero(hash) >= needed))
      sizes.push_back(std::exchange(size, 0));
  }
  if (size > 0) sizes.push_back(size);
  return sizes;
}

class Dedup : public DedupJobTest {
 protected:
  void on_piece(const Piece& piece) override { take_piece_(piece); }

  std::function<void(const Piece&)> take_piece_;
};

TEST_F(Dedup, FindsWhatAMapFromContentToNamesDoes) {
  std::mt19937_64 random(14);
  std::map<Bytes, std::vector<std::string>> names;
  for (int file = 0; file < 700; ++file) {
    // Few sizes, and contents that differ in one byte anywhere: every stage has work to do.
    Bytes content = pattern(std::array{0, 1, 300, 9000, 40'000, 70'000, 300'000}[random() % 7]);
    if (!content.empty()) content[random() % 3 * (content.size() - 1) / 2] = random() % 12;
    const std::string path = scratch_.write(
        std::to_string(random() % 5) + "/" + std::to_string(random() % 7) + "/" + std::to_string(file), content);
    if (!content.empty()) names[content].push_back(path);
  }
  std::set<std::vector<std::string>> expected, found;
  for (auto& [content, paths] : names) {
    std::ranges::sort(paths);
    if (paths.size() > 1) expected.insert(paths);
  }
  duplicates({{scratch_.path()}});
  for (const DuplicateGroup& set : groups_) {
    found.insert(set.paths);
    EXPECT_EQ(set.digest, hash(bytes_of(scratch_.read(set.paths[0]))));
  }
  EXPECT_EQ(found, expected);
  EXPECT_TRUE(std::ranges::is_sorted(groups_, std::greater{}, &DuplicateGroup::waste));
}

TEST_F(Dedup, LeavesOutFilesThatChangeOrVanishAfterTheScan) {
  for (const size_t size : {100, 20'000'000}) {
    const auto prepare = [&] {
      for (const char* name : {"d/a", "d/b", "d/c", "d/d"}) scratch_.write(name, pattern(size));
      failures_.clear();
      after_failure_ = [&] {
        usleep(20'000);
        scratch_.overwrite("d/b", 0, pattern(1));
        std::filesystem::remove("d/c");
      };
    };
    const auto has_failed =
        ElementsAre(HasSubstr("last: No such"), HasSubstr("d/b: the file changed"), HasSubstr("d/c: No such"));
    prepare();
    EXPECT_THAT(duplicates({{"d", "last"}}), ElementsAre(Names{"d/a", "d/d"}));
    EXPECT_THAT(failures_, has_failed);
    EXPECT_FALSE(duplicate_totals_.ok);
    prepare();
    for (const Savings& savings : estimate_savings(session_, {{"d", "last"}}, *this).savings)
      EXPECT_EQ(savings.bytes, 2 * size);
    EXPECT_THAT(failures_, has_failed);
  }
}

TEST_F(Dedup, NeverTakesAFileForItsOwnCopy) {
  for (const char* name : {"d/a", "d/sub/b"}) scratch_.write(name, "same");
  std::filesystem::create_hard_link(scratch_.write("d/c", "alone"), "d/hard");
  std::filesystem::create_symlink("c", "d/soft");
  std::filesystem::create_symlink("sub", "d/via");
  EXPECT_THAT(duplicates({{"d/sub", "d", "d/via", "d/soft", "./d"}}), ElementsAre(Names{"d/a", "d/sub/b"}));
  duplicates({{"d"}});
  EXPECT_EQ(duplicate_totals_.skipped.links, 2U);
  EXPECT_EQ(duplicate_totals_.skipped.second_names, 1U);
}

TEST_F(Dedup, FindsWholeFoldersButNoneWithASkippedEntry) {
  for (const std::string folder : {"one", "two", "linked", "renamed"}) {
    scratch_.write("d/" + folder + "/x", "x");
    scratch_.write("d/" + folder + (folder == "renamed" ? "/sub/z" : "/sub/y"), "y");
  }
  std::filesystem::create_symlink("x", "d/linked/sub/l");
  std::filesystem::copy("d/one", "d/zhard",
                        std::filesystem::copy_options::recursive | std::filesystem::copy_options::create_hard_links);
  EXPECT_THAT(duplicates({.paths = {"d"}, .whole_folders = true}), ElementsAre(Names{"d/one", "d/two"}));
  EXPECT_THAT(duplicates({.paths = {"d"}, .whole_folders = true, .filter = {{}, {"y"}}}), IsEmpty());
}

TEST_F(Dedup, KeepingTheFirstOfEachGroupOfFoldersKeepsEverything) {
  for (const char* name : {"d/photos/old/a", "d/photos.bak/old/a", "d/usb/old/a"}) scratch_.write(name, "a");
  for (const char* name : {"d/photos/b", "d/photos.bak/b"}) scratch_.write(name, "b");
  for (const Names& group : duplicates({.paths = {"d"}, .whole_folders = true})) {
    for (const std::string& path : std::span(group).subspan(1)) std::filesystem::remove_all(path);
  }
  std::string left;
  for (const std::string& path : everything_in("d"))
    left += std::filesystem::is_regular_file(path) ? scratch_.read(path) : "";
  EXPECT_EQ(left, "ba");
}

TEST_F(Dedup, CountsAsWasteOnlyWhatDeletingWouldFree) {
  for (const char* name : {"d/a", "d/b"}) std::filesystem::resize_file(scratch_.write(name, ""), 64 * kMiB);
  for (const char* name : {"d/x", "d/y", "d/z"}) scratch_.write(name, pattern(3000));
  std::filesystem::create_hard_link("d/y", "other");
  EXPECT_EQ(duplicates({{"d"}}).size(), 2U);
  EXPECT_EQ(duplicate_totals_.wasted_bytes, 3000U);
}

TEST_F(Dedup, CountsNoHoleAsASaving) {
  const Bytes data = random_bytes(8 * kKiB);
  for (const char* name : {"d/a", "d/b", "d/empty", "d/empty2"})
    std::filesystem::resize_file(scratch_.write(name, ""), 40 * kMiB);
  for (const char* name : {"d/a", "d/b"}) scratch_.overwrite(name, 30 * kMiB - 4 * kKiB, data);
  scratch_.write("d/zeros", Bytes(64 * kKiB));
  for (const Savings& savings : estimate_savings(session_, {{"d"}}, *this).savings) {
    EXPECT_EQ(savings.bytes, 2 * data.size() + 64 * kKiB);
    EXPECT_EQ(savings.bytes - savings.unique_bytes, data.size());
  }
}

TEST_F(Dedup, SaysWhichFilesAreInTheArchive) {
  for (const char* name : {"z/old", "z/old2", "z/new/a"}) scratch_.write(name, "5");
  for (const char* name : {"z/new/b", "z/new/c"}) scratch_.write(name, "6");
  std::filesystem::create_hard_link("z/old", "z/new/link");
  EXPECT_THAT(duplicates({{"z/new"}, {"z"}}), ElementsAre(Names{"z/old2", "z/new/a", "z/new/link"}));
  duplicates({.paths = {"z/old"}, .saved_digests = "set"});
  std::filesystem::remove("z/new/link");
  EXPECT_THAT(duplicates({{"z/new"}, {"set"}}), ElementsAre(Names{"set", "z/new/a"}));
  duplicates({.paths = {"z", "missing"}, .saved_digests = "partial"});
  EXPECT_FALSE(std::filesystem::exists("partial"));
}

TEST_F(Dedup, FiltersTheInputsAndTheOtherDataApart) {
  for (const char* name : {"z/old.jpeg", "z/new/a.jpg"}) scratch_.write(name, "1");
  for (const char* name : {"z/new/b.jpg", "z/new/b.bak"}) scratch_.write(name, "2");
  DuplicatesRequest request{.paths = {"z/new"}, .against = {"z"}, .filter = {{"*.jpg"}, {}}};
  EXPECT_THAT(duplicates(request), ElementsAre(Names{"z/old.jpeg", "z/new/a.jpg"}));
  request.against_filter.excludes = {"old*"};
  EXPECT_THAT(duplicates(request), IsEmpty());
}

TEST_F(Dedup, TakesNoFunctionThatCannotIdentifyAFile) {
  for (const FunctionChoice& function : {FunctionChoice{kKoala}, {.length = 4}, {.key = make_key(pattern(16))}})
    EXPECT_THROW(duplicates({.paths = {"."}, .function = function}), RequestError);
}

// The failure of the last path comes after the scan, and before any file is read.
TEST_F(Dedup, EveryJobEndsWhenItIsCancelled) {
  for (const char* name : {"d/a", "d/b"}) scratch_.write(name, pattern(100'000));
  const std::function<void(Session&)> jobs[] = {
      [&](Session& session) { find_duplicates(session, {{"d", "last"}}, *this); },
      [&](Session& session) { find_repeats(session, {{"d", "last"}}, *this); },
      [&](Session& session) { estimate_savings(session, {{"d", "last"}}, *this); },
      [&](Session& session) { reclaim_storage(session, {{"last", "d"}}, *this); },
      [&](Session& session) { update_index(session, {{"last", "d"}, "index"}, *this); }};
  for (const auto& job : jobs) {
    Session session;
    failures_.clear();
    after_failure_ = [&] { session.cancel(); };
    EXPECT_THAT([&] { job(session); }, fails_with("cancelled"));
    EXPECT_EQ(failures_.size(), 1U);
    EXPECT_EQ(session.done_bytes(), 0U);
  }
}

TEST_F(Dedup, CutsAndCountsAsThePlainDefinitionDoes) {
  const Bytes big = random_bytes(21 * kMiB + 3);
  Bytes shifted = pattern(77);
  shifted.insert(shifted.end(), big.begin(), big.begin() + 9 * kMiB);
  const std::map<std::string, Bytes> files{{"a", big}, {"b", shifted},     {"c", pattern(63)},
                                           {"d", {}},  {"e", Bytes(kMiB)}, {"f", shifted}};
  for (const auto& [name, content] : files) scratch_.write(name, content);

  for (const size_t average : {size_t{1024}, size_t{65536}}) {
    std::map<std::string, std::vector<size_t>> sizes;
    std::map<SavingMethod, std::map<std::string_view, size_t>> unique;
    take_piece_ = [&](const Piece& found) {
      const auto& [method, path, offset, length, digest] = found;
      const ByteView piece = ByteView(files.at(path.substr(path.size() - 1))).subspan(offset, length);
      ASSERT_EQ(copy_of(digest), hash(piece));
      unique[method][chars_of(piece)] = length;
      if (method == SavingMethod::kChunks) sizes[path].push_back(length);
    };
    const std::vector<Savings> all =
        estimate_savings(session_,
                         {.paths = {scratch_.path()}, .block_size = 5000, .chunk_size = average, .lists_pieces = true},
                         *this)
            .savings;
    for (const auto& [name, content] : files)
      EXPECT_EQ(sizes[scratch_.path(name)], plain_chunks(content, average)) << name;
    EXPECT_NEAR(static_cast<double>(big.size()) / sizes[scratch_.path("a")].size(), average, average * 0.08);

    EXPECT_EQ(all.at(0).bytes - all[0].unique_bytes, shifted.size());
    for (const Savings& savings : {all.at(1), all.at(2)}) {
      uint64_t bytes = 0;
      for (const auto& [piece, length] : unique[savings.method]) bytes += length;
      EXPECT_EQ(savings.unique_bytes, bytes);
    }
    EXPECT_LT(all[2].unique_bytes, big.size() + kMiB);
  }
}

TEST_F(Dedup, EstimatesFromARemoteMountInOnePass) {
  const Bytes data = random_bytes(20 * kMiB + 5);
  FuseMount mount(data, data.size());
  if (!mount.is_mounted()) GTEST_SKIP() << "no FUSE mount can be made";
  Session session;  // its threads see the mount
  const EstimateTotals totals = estimate_savings(session, {{mount.file(), scratch_.write("copy", data)}}, *this);
  ASSERT_EQ(totals.savings.size(), 3);
  for (const Savings& savings : totals.savings) EXPECT_EQ(savings.unique_bytes, data.size());
  EXPECT_EQ(mount.take_reads(), (std::vector<FuseMount::Read>{{0, data.size()}}));
}

TEST(Chunker, CutsAsThePlainDefinitionDoesWithEveryKernel) {
  for (const CpuKernel* kernel : cpu_kernels()) {
    const dedup::Chunker chunker(256, *kernel);
    for (const size_t size : {31, 32, 33, 2079, 2080, 2081, 33'055, 33'056, 65'055, 65'056, 67'104, 300'001}) {
      const Bytes data = random_bytes(size, size);
      std::vector<dedup::Chunker::Boundary> boundaries;
      chunker.find_boundaries(data, 0, boundaries);
      std::vector<size_t> sizes;
      for (size_t start = 0; start < size; start += sizes.back())
        sizes.push_back(chunker.chunk_end(start, boundaries, size, true) - start);
      EXPECT_EQ(sizes, plain_chunks(data, 256)) << kernel->name << ", " << size;
    }
  }
}

}  // namespace
}  // namespace hopsum::test
