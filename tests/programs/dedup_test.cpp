#include <sqlite3.h>

#include <csignal>
#include <thread>

#include "helpers/process.h"

namespace hopsum::test {
namespace {

class HopsumDedup : public ProgramTest {
 protected:
  // As `hopsum -r` would print it.
  std::string dump_index(
      const std::string& sql = "SELECT lower(hex(digest)) || '  ' || CAST(path AS TEXT) FROM files") const {
    sqlite3* database = nullptr;
    sqlite3_open(scratch_.path("index").c_str(), &database);
    std::string rows;
    const auto add = [](void* text, int /*count*/, char** values, char** /*names*/) {
      static_cast<std::string*>(text)->append(values[0]).push_back('\n');
      return 0;
    };
    sqlite3_exec(database, sql.c_str(), add, &rows, nullptr);
    sqlite3_close(database);
    return rows;
  }
};

TEST_F(HopsumDedup, PrintsGroupsInEachFormat) {
  for (const char* name : {"d/a", "d/sub/b"}) scratch_.write(name, "same");
  for (const char* name : {"d/big1", "d/big2"}) scratch_.write(name, pattern(5000));
  output_of("cd d; echo alone >c; ln c hard; ln -s c soft; ln -s sub via; touch empty1 empty2");
  const std::string groups = "d/big1\nd/big2\n\nd/a\nd/sub/b\n\n";
  const Daemon daemon(scratch_);
  EXPECT_EQ(output_of("hopsum-dedup find --fdupes d/sub d d/via d/soft ./d"), groups);
  EXPECT_EQ(output_of("hopsum-dedup find --fdupes d --server " + daemon.address()), groups);
  EXPECT_EQ(output_of("hopsum-dedup find --fdupes d --empty --exclude 'big*' --exclude sub"), "d/empty1\nd/empty2\n\n");
  EXPECT_THAT(output_of("hopsum-dedup find d"), HasSubstr("(5004 bytes) could be freed"));
  EXPECT_THAT(output_of("hopsum-dedup find --json d"),
              HasSubstr(R"({"digest":")" + digest_of("same") + R"(","size":4,"paths":["d/a","d/sub/b"])"));
  EXPECT_THAT(run("hopsum-dedup find d").err, HasSubstr("skipped 2 symbolic links"));
  EXPECT_EQ(run("hopsum-dedup find d --quiet").err, "");
  expect_failure("cp d/a $'d/x\\nc'; hopsum-dedup find --fdupes d", 1, "cannot hold a newline");
  expect_failure("hopsum-dedup find d missing", 1, "missing: No such file");
  expect_failure("hopsum-dedup find d -a koala", 2, "collision");
}

TEST_F(HopsumDedup, PrintsFoldersLinesAndIndexes) {
  for (const char* name : {"d/x/a", "d/y/a"}) scratch_.write(name, "same");
  EXPECT_THAT(output_of("hopsum-dedup find --folders d"), HasSubstr("4 B wasted: 2 folders of 4 B\n  d/x\n  d/y\n"));
  EXPECT_THAT(output_of("hopsum-dedup find --lines d"), HasSubstr("5 B wasted: 2 times\n  d/x/a:1\n  d/y/a:1\n"));
  EXPECT_THAT(output_of("hopsum-dedup find --lines --json d"),
              HasSubstr(R"("lines":[{"path":"d/x/a","line":1},{"path":"d/y/a","line":1}])"));
  EXPECT_EQ(output_of("printf c | hopsum-dedup index d --index i --custom-file /dev/stdin"),
            "0 unchanged, 2 hashed (8 B), 0 dropped\n");
  EXPECT_THAT(output_of("hopsum-dedup find --json --index i"), HasSubstr(R"("checked":false})"));
  expect_failure("hopsum-dedup find --index i --fdupes", 2, "not checked");
  expect_failure("hopsum-dedup find d/x --save-digests set; hopsum-dedup find d/y --against set --fdupes", 2,
                 "still exists");
}

TEST_F(HopsumDedup, IgnoresNoOption) {
  const std::pair<const char*, const char*> cases[] = {
      {"find . -o out", "find without --lines or --records does not take --output"},
      {"find . --lines --records", "find --records does not take --lines"},
      {"find . --lines --field a", "find --lines does not take --field"},
      {"find . --lines --index i", "find --lines does not take --index"},
      {"find . --records --allow-absent-fields", "requires --field"},
      {"find . --folders --against .", "find --folders does not take --against"},
      {"find . --save-digests s --index i", "find --save-digests does not take --index"},
      {"find --index i --server local --on-server", "find with no PATH does not take --on-server"},
      {"find --lines", "PATH is required"},
      {"index --index i", "PATH is required"},
      {"estimate . -L", "estimate does not take --dereference (-L)"},
      {"estimate . --method files --chunk-size 4K", "--chunk-size needs --method chunks"},
      {"estimate . --list --block-size 4K", "--block-size needs --method blocks"},
      {"reclaim . --server local --on-server", "reclaim does not take --on-server"}};
  for (const auto& [arguments, words] : cases) expect_failure(std::string("hopsum-dedup ") + arguments, 2, words);
  EXPECT_EQ(output_of("ls"), "");
}

TEST_F(HopsumDedup, EstimatesAndListsChunks) {
  scratch_.write("d/a", "abc");
  scratch_.write("d/b", "abc");
  EXPECT_THAT(output_of("hopsum-dedup estimate d"),
              ::testing::ContainsRegex("whole files .*50.0%\nblocks .*50.0%\nchunks .*50.0%"));
  EXPECT_EQ(output_of("hopsum-dedup estimate d/a --list"),
            R"({"path":"d/a","method":"chunks","offset":0,"length":3,"digest":")" + digest_of("abc") + "\"}\n");
  const Daemon daemon(scratch_, "--root .");
  EXPECT_THAT(
      output_of("truncate -s 9M hole; hopsum-dedup estimate hole --json --on-server --server " + daemon.address()),
      HasSubstr(R"({"method":"blocks","pieces":0,"unique_pieces":0,"bytes":0,)"));
  expect_failure("hopsum-dedup estimate d --chunk-size 1000", 2, "power of two");
}

TEST_F(HopsumDedup, IndexHoldsNothingFalseAfterKillsAFullDiskAndRivals) {
  for (int file = 0; file < 5000; ++file) scratch_.write("d/" + std::to_string(file), std::to_string(file));
  const std::string truth = output_of("hopsum -r $PWD/d");
  const auto expect_sound = [&] {
    EXPECT_THAT(output_of("hopsum-dedup find --index index"), HasSubstr("0 duplicates"));
    EXPECT_EQ(dump_index("PRAGMA integrity_check"), "ok\n");
    const std::string rows = dump_index();
    EXPECT_TRUE(truth.starts_with(rows));
  };
  expect_failure("trap '' XFSZ; ulimit -f 64; hopsum-dedup index d --index index", 1, "index: ");
  expect_sound();
  for (int delay_ms = 5; delay_ms < 120; delay_ms += 9) {
    scratch_.write("index", "");
    std::filesystem::remove(scratch_.path("index-journal"));
    {
      const Process killed(scratch_.path(), "exec hopsum-dedup index d --index index");
      std::this_thread::sleep_for(std::chrono::milliseconds(delay_ms));
    }
    expect_sound();
  }
  run("rm -f index index-journal; for rival in 1 2 3; do hopsum-dedup index d --index index & done; wait");
  EXPECT_EQ(dump_index(), truth);
}

}  // namespace
}  // namespace hopsum::test
