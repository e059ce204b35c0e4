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

TEST_F(HopsumDedup, FindsCopiesAndNeverAFileItself) {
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
  expect_failure("cp d/a $'d/x\\nc'; hopsum-dedup find --fdupes d", 1, "cannot hold a newline");
  expect_failure("hopsum-dedup find d missing", 1, "missing: No such file");
  expect_failure("hopsum-dedup find d -a koala", 2, "collision");
}

TEST_F(HopsumDedup, FindsWholeFoldersButNoneWithASkippedEntry) {
  scratch_.write("d/one/x", "x");
  scratch_.write("d/one/sub/y", "y");
  output_of(
      "cd d; for copy in two linked renamed; do cp -r one $copy; done; cp -al one zhard; ln -s x linked/sub/l; mv "
      "renamed/sub/{y,z}");
  EXPECT_EQ(output_of("hopsum-dedup find --folders --fdupes d"), "d/one\nd/two\n\n");
  EXPECT_EQ(output_of("hopsum-dedup find --folders --fdupes d --exclude y"), "");
}

TEST_F(HopsumDedup, KeepingTheFirstOfEachGroupOfFoldersKeepsEverything) {
  for (const char* name : {"d/photos/old/a", "d/photos.bak/old/a", "d/usb/old/a"}) scratch_.write(name, "a");
  for (const char* name : {"d/photos/b", "d/photos.bak/b"}) scratch_.write(name, "b");
  EXPECT_EQ(output_of("hopsum-dedup find --folders --fdupes d | awk 'NF == 0 { n = 0; next } n++' | xargs rm -rf; "
                      "find d -type f -exec cat {} + | fold -w1 | sort | xargs"),
            "a b\n");
}

TEST_F(HopsumDedup, WritesLinesAndRecordsWithoutTheirRepeats) {
  scratch_.write("a.jsonl", "\xEF\xBB\xBF{\"t\":\"x\",\"n\":1}\r\n\n{\"n\":1, \"t\":\"x\"}\n{\"t\":\"y\"}");
  scratch_.write("b.jsonl", "{\"t\":\"y\"}\n{\"t\":\"x\",\"n\":2}\n");
  EXPECT_THAT(output_of("hopsum-dedup find --lines --json ?.jsonl"),
              HasSubstr(R"("lines":[{"path":"a.jsonl","line":4},{"path":"b.jsonl","line":1}])"));
  output_of("hopsum-dedup find --records ?.jsonl -o whole; hopsum-dedup find --records --field t ?.jsonl -o by-field");
  EXPECT_EQ(scratch_.read("by-field"), "{\"t\":\"x\",\"n\":1}\r\n\n{\"t\":\"y\"}\n");
  EXPECT_EQ(scratch_.read("whole"), scratch_.read("by-field") + "{\"t\":\"x\",\"n\":2}\n");
  expect_failure("hopsum-dedup find --lines a.jsonl -o b.jsonl", 1, "new file");
  expect_failure("echo oops >>b.jsonl; hopsum-dedup find --records ?.jsonl -o none || ls none", 2,
                 "b.jsonl: line 3: it is not JSON");
}

TEST_F(HopsumDedup, EstimatesAndListsChunks) {
  scratch_.write("d/a", "abc");
  scratch_.write("d/b", "abc");
  EXPECT_THAT(output_of("hopsum-dedup estimate d"),
              ::testing::ContainsRegex("whole files .*50.0%\nblocks .*50.0%\nchunks .*50.0%"));
  EXPECT_EQ(output_of("hopsum-dedup estimate d/a --list"),
            R"({"path":"d/a","method":"chunks","offset":0,"length":3,"digest":")" + digest_of("abc") + "\"}\n");
  expect_failure("hopsum-dedup estimate d --chunk-size 1000", 2, "power of two");
}

TEST_F(HopsumDedup, IndexReadsOnlyWhatChangedAndDropsOnlyWhatItSawGone) {
  for (const char* name : {"d/a", "d/b", "d/c", "d/sub/e", "d2/f"}) scratch_.write(name, "1234");
  const auto update = [&](const std::string& before, const std::string& arguments) {
    output_of(before);
    let_the_clock_tick();
    return run("hopsum-dedup index --index index " + arguments).out;
  };
  EXPECT_EQ(update(":", "d d2 d/sub"), "1 unchanged, 5 hashed (20 B), 0 dropped\n");
  EXPECT_EQ(update(":", "d"), "4 unchanged, 0 hashed (0 B), 0 dropped\n");
  EXPECT_EQ(update("touch -r d/a time; printf 4321 >d/a; touch -r time d/a; rm d/b", "d"),
            "2 unchanged, 1 hashed (4 B), 1 dropped\n");
  EXPECT_EQ(update("mv d2 unmounted", "d d2 --exclude sub"), "2 unchanged, 0 hashed (0 B), 0 dropped\n");
  EXPECT_EQ(dump_index(), output_of("mv unmounted d2; hopsum -r $PWD/d $PWD/d2"));
  // As after a remount under another number.
  update("echo >d/gone", "d");
  dump_index("UPDATE files SET device = 7");
  EXPECT_EQ(update("rm d/gone", "d"), "3 unchanged, 0 hashed (0 B), 1 dropped\n");
  // A time that is not safely in the past proves nothing, however often it is seen.
  update("touch -d tomorrow d/c", "d");
  EXPECT_EQ(update(":", "d"), "2 unchanged, 1 hashed (4 B), 0 dropped\n");
}

TEST_F(HopsumDedup, FindsAcrossIndexesWithoutTheDataAndNeverMixesFunctions) {
  for (const char* name : {"x/a", "y/b"}) scratch_.write(name, "same");
  scratch_.write("x/alone", "else");
  output_of(
      "ln x/alone y/hard; hopsum-dedup index x --index index; hopsum-dedup index y --index second; hopsum-dedup index "
      "x --index third -a kt256");
  EXPECT_EQ(output_of("hopsum-dedup find x y --index index --fdupes"), "x/a\ny/b\n\n");
  const std::string found =
      output_of("rm -r x y; cp index copy; hopsum-dedup find --json --index index --index second --index copy");
  EXPECT_THAT(found, ::testing::MatchesRegex(R"(\{[^[]*\["[^"]*/x/a","[^"]*/y/b"\],[^{]*"checked":false\}.)"));
  expect_failure("hopsum-dedup find --index index --index second --fdupes", 2, "not checked");
  expect_failure("hopsum-dedup find --index index --index third", 1, "never mixed");
  expect_failure("hopsum-dedup index . --index index --custom c", 1, "another customization");
  EXPECT_THAT(output_of("printf c | hopsum-dedup index copy --index piped --custom-file /dev/stdin"),
              HasSubstr("1 hashed"));

  dump_index("PRAGMA user_version = 2");
  const std::string newer = scratch_.read("index");
  expect_failure("hopsum-dedup index . --index index", 1, "newer");
  EXPECT_EQ(scratch_.read("index"), newer);
  for (const char* content : {"x", "some file of the user's"}) {
    expect_failure("hopsum-dedup index . --index " + scratch_.write("precious", content), 1, "not a");
    EXPECT_EQ(scratch_.read("precious"), content);
  }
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
  run("rm index; for rival in 1 2 3; do hopsum-dedup index d --index index & done; wait");
  EXPECT_EQ(dump_index(), truth);
}

}  // namespace
}  // namespace hopsum::test
