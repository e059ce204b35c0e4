#include "dedup/index/index.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "dedup/jobs.h"

namespace hopsum::test {
namespace {

class IndexJob : public DedupJobTest {
 protected:
  // The files that were unchanged, hashed, dropped and kept.
  using Counts = std::array<uint64_t, 4>;

  Counts update(const IndexRequest& request) {
    usleep(30'000);  // so that the files are older than the run
    failures_.clear();
    const IndexTotals totals = update_index(session_, request, *this);
    EXPECT_EQ(totals.ok, failures_.empty());
    return {totals.unchanged, totals.hashed, totals.dropped, totals.kept};
  }

  static void change_index(const std::string& sql) { dedup::Database("index").execute(sql); }
};

TEST_F(IndexJob, ReadsOnlyWhatChangedAndDropsOnlyWhatItSawGone) {
  for (const char* name : {"d/a", "d/b", "d/c", "d/sub/e", "d2/f"}) scratch_.write(name, "1234");
  EXPECT_EQ(update({{"d", "d2", "d/sub"}, "index"}), (Counts{1, 5, 0, 0}));
  EXPECT_EQ(update({{"d"}, "index"}), (Counts{4, 0, 0, 0}));
  const auto time = std::filesystem::last_write_time("d/a");
  std::filesystem::last_write_time(scratch_.overwrite("d/a", 0, bytes_of("4321")), time);
  std::filesystem::remove("d/b");
  EXPECT_EQ(update({{"d"}, "index"}), (Counts{2, 1, 1, 0}));
  std::filesystem::rename("d2", "unmounted");
  EXPECT_EQ(update({{"d", "d2"}, "index", false, {{}, {"sub"}}}), (Counts{2, 0, 0, 0}));
  std::filesystem::rename("unmounted", "d2");
  int rows = 0;
  dedup::Index("index").for_each_row([&](const dedup::IndexRow& row) {
    EXPECT_EQ(row.digest, expected_digest(bytes_of(scratch_.read(row.path))));
    ++rows;
  });
  EXPECT_EQ(rows, 4);

  // A time that is not safely in the past proves nothing, however often it is seen.
  std::filesystem::last_write_time("d/c", time + std::chrono::hours(24));
  for (int run = 0; run < 2; ++run) EXPECT_EQ(update({{"d"}, "index"}), (Counts{2, 1, 0, 0}));
}

// A write to a page that is already dirty changes no time. Flushing cleans the page on a disk, but not on tmpfs.
TEST_F(IndexJob, SeesAWriteThroughAMapping) {
  for (const std::string& path : {scratch_.path("a"), "/dev/shm/hopsum-index-test-" + std::to_string(getpid())}) {
    const Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    ASSERT_EQ(write(file.get(), "same", 4), 4);
    auto* mapped = static_cast<char*>(mmap(nullptr, 4, PROT_WRITE, MAP_SHARED, file.get(), 0));
    mapped[0] = 'n';
    update({{path}, "index"});
    mapped[0] = 'l';
    EXPECT_EQ(update({{path}, "index"}), (Counts{0, 1, 0, 0})) << path;
    munmap(mapped, 4);
    unlink(path.c_str());
  }
}

TEST_F(IndexJob, KeepsTheEntriesOfADriveThatIsNotMounted) {
  for (const bool has_folders : {true, false}) {
    for (const char* name : {"index", "drive", "away"}) std::filesystem::remove_all(name);
    for (const char* name : {"drive/a", "drive/gone"}) scratch_.write(name, "a");
    update({{"drive"}, "index"});
    // As after a remount under another number.
    change_index("UPDATE files SET device = 7; UPDATE folders SET device = 7");
    if (!has_folders) change_index("DROP TABLE folders");
    std::filesystem::remove("drive/gone");
    EXPECT_EQ(update({{"drive"}, "index"}), (Counts{1, 0, 1, 0}));

    if (!has_folders) change_index("DROP TABLE folders");
    std::filesystem::rename("drive", "away");
    std::filesystem::create_directory("drive");
    for (int run = 0; run < 2; ++run) EXPECT_EQ(update({{"drive"}, "index"}), (Counts{0, 0, 0, 1}));
    EXPECT_THAT(failures_, ElementsAre(HasSubstr("drive/: its drive seems not to be mounted, so 1 entry is kept")));
    EXPECT_EQ(update({{"drive"}, "index", true}), (Counts{0, 0, 1, 0}));
  }
}

TEST_F(IndexJob, DropsTheEntriesOfAFolderThatWasEmptied) {
  scratch_.write("d/a", "a");
  update({{"d"}, "index"});
  std::filesystem::remove("d/a");
  EXPECT_EQ(update({{"d"}, "index"}), (Counts{0, 0, 1, 0}));
}

TEST_F(IndexJob, FindsAcrossIndexesWithoutTheDataAndNeverMixesFunctions) {
  for (const char* name : {"x/a", "y/b"}) scratch_.write(name, "same");
  std::filesystem::create_hard_link(scratch_.write("x/alone", "else"), "y/hard");
  update({{"x"}, "index"});
  update({{"y"}, "second"});
  update({.paths = {"x"}, .index = "third", .function = {kKt256}});
  EXPECT_THAT(duplicates({.paths = {"x", "y"}, .indexes = {"index"}}), ElementsAre(Names{"x/a", "y/b"}));
  for (const char* name : {"x", "y"}) std::filesystem::remove_all(name);
  std::filesystem::copy("index", "copy");
  EXPECT_THAT(duplicates({.paths = {}, .indexes = {"index", "second", "copy"}}),
              ElementsAre(ElementsAre(::testing::EndsWith("/x/a"), ::testing::EndsWith("/y/b"))));
  EXPECT_THAT([&] { duplicates({.paths = {}, .indexes = {"index", "third"}}); }, fails_with("never mixed"));
  EXPECT_THAT([&] { update({.paths = {"."}, .index = "index", .function = {.customization = pattern(1)}}); },
              fails_with("another customization"));
}

TEST_F(IndexJob, LeavesAloneAFileThatItCannotUse) {
  update({{"."}, "index"});
  change_index("PRAGMA user_version = 2");
  const std::pair<std::string, const char*> cases[] = {
      {scratch_.read("index"), "newer"}, {"x", "not a"}, {"some file of the user's", "not a"}};
  for (const auto& [content, words] : cases) {
    scratch_.write("precious", content);
    EXPECT_THAT([&] { update({{"."}, "precious"}); }, fails_with(words));
    EXPECT_EQ(scratch_.read("precious"), content);
  }
}

TEST_F(IndexJob, RefusesADamagedIndex) {
  for (const char* name : {"d/a", "d/b"}) scratch_.write(name, "same");
  update({{"d"}, "index"});
  scratch_.overwrite("index", scratch_.read("index").find("/d/a"), bytes_of("/d/z"));
  for (const Names& paths : {Names{}, Names{"d"}})
    EXPECT_THAT([&] { duplicates({.paths = paths, .indexes = {"index"}}); }, fails_with("index: it is damaged"));
  EXPECT_THAT([&] { update({{"d"}, "index"}); }, fails_with("index: it is damaged"));
}

TEST_F(IndexJob, IsNeverTakenAsProofThatFilesAreEqual) {
  for (const char* name : {"d/a", "d/c"}) scratch_.write(name, "same");
  scratch_.write("d/b", "lame");
  update({{"d"}, "index"});
  change_index("UPDATE files SET digest = x'" + hex(expected_digest(bytes_of("same"))) + "'");
  EXPECT_THAT(duplicates({.paths = {"d"}, .indexes = {"index"}}), ElementsAre(Names{"d/a", "d/c"}));
}

}  // namespace
}  // namespace hopsum::test
