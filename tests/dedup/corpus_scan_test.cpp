// Which files make a corpus.
#include "dedup/corpus/corpus_scan.h"

#include <sys/stat.h>

#include "helpers/support.h"
#include "storage/local_storage.h"
#include "support/work_file.h"

namespace hopsum::test {
namespace {

class CorpusFiles : public ::testing::Test, public Listener {
 protected:
  void on_failure(const std::string& path, const Error& error) override { throw error.about(path); }

  void add(std::initializer_list<std::string> names) const {
    for (const std::string& name : names) scratch_.write(name, name);
  }

  void link(const std::string& name, const std::string& target) const {
    std::filesystem::create_symlink(target, scratch_.path(name));
  }

  // The other data, a bar if there is any, and the inputs.
  std::string listed(std::vector<std::string> paths, const Selection& selection = {},
                     std::vector<std::string> against = {}) {
    for (std::string& path : paths) path = scratch_.path(path);
    for (std::string& path : against) path = scratch_.path(path);
    dedup::ScanContext context(storage_, *this);
    const dedup::Comparison data = dedup::scan_corpus(paths, against, selection, context);
    side_files_ = data.scanned.skipped.side_files;
    first_side_file_ = data.scanned.skipped.first_side_file;
    std::string names;
    for (size_t index = 0; index < data.scanned.files.size(); ++index) {
      if (index > 0) names += index == data.first_input ? " | " : " ";
      names += data.scanned.files[index].path.substr(scratch_.path().size() + 1);
    }
    return names;
  }

  const Scratch scratch_;
  Engine engine_;
  LocalStorage storage_{engine_};
  uint64_t side_files_ = 0;
  std::string first_side_file_;
};

TEST_F(CorpusFiles, LeaveOutSideFilesAndCountThem) {
  add({"in/a.json", "in/_c0=x/b.json", "in/_started_at=1/c.json", "in/x=a.crc/d.json"});
  add({"in/_SUCCESS", "in/.a.json.crc", "in/._a.json", "in/_metadata", "in/.gitattributes", "in/_c0=x/_committed_12",
       "in/_temporary/0/a.json", "in/.git/objects/a.json", "in/.cache/_x/a.json", "in/.ipynb_checkpoints/a.json"});
  for (const Selection& selection : {Selection(), Selection{{{"*.json"}, {}}}, Selection{{{"*"}, {}}, Links::kAll}}) {
    EXPECT_EQ(listed({"in"}, selection), "in/_c0=x/b.json in/_started_at=1/c.json in/a.json in/x=a.crc/d.json");
    EXPECT_EQ(side_files_, 10U);
  }
  EXPECT_EQ(listed({"in/_temporary", "in/_SUCCESS"}), "in/_temporary/0/a.json in/_SUCCESS");
}

TEST_F(CorpusFiles, LeaveOutEditorsCopiesButOnlyGitsOwnNames) {
  add({"in/a", "in/#a#", "in/a~", "in/.a.swp", "in/.git", "in/.gitignore", "in/.github/x.yml", "more/b"});
  link("in/.#a", "user@host.1");
  EXPECT_EQ(listed({"in"}), "in/a");
  EXPECT_EQ(side_files_, 7U);
  EXPECT_EQ(listed({"more"}, {}, {"in"}), "in/a | more/b");
  EXPECT_EQ(first_side_file_, scratch_.path("in/#a#"));
  add({"in/.github_issues.jsonl", "in/.github_data/c"});
  EXPECT_THAT([&] { listed({"in"}); }, fails_with("in/.github_data (and 1 more): it may"));
  EXPECT_THAT([&] { listed({"more"}, {}, {"in"}); }, fails_with("in/.github_data (and 1 more): it may"));
}

TEST_F(CorpusFiles, OfTheOtherDataAreNeverSkippedForTheirKind) {
  add({"in/a", "tests/b", "blob"});
  const Selection no_links{{}, Links::kNone};
  const auto list = [&] { return listed({"in"}, no_links, {"tests"}); };
  link("in/out", "../blob");
  link("tests/latest", "b");
  EXPECT_EQ(list(), "tests/b | in/a");
  link("tests/z", "../blob");
  EXPECT_THAT(list, fails_with("tests/z: it is a link that is not followed"));
  link("tests/y", "nowhere");
  EXPECT_THAT(list, fails_with("tests/y: it is a link that leads nowhere"));
  ASSERT_EQ(mkfifo(scratch_.path("tests/x").c_str(), 0600), 0);
  EXPECT_THAT(list, fails_with("tests/x: it is a pipe"));
}

TEST_F(CorpusFiles, TakeAHiddenNameOnlyWhenTold) {
  add({"in/a.json", "in/sub/_late.json", "in/.old/a.json", "in/_x=1"});
  EXPECT_THAT([&] { listed({"in"}); }, fails_with("in/.old (and 2 more): it may or may not be data"));
  EXPECT_THAT([&] { listed({"in"}, {{{"*.json"}, {}}}); }, fails_with("in/.old: it may"));
  EXPECT_THAT([&] { listed({"in"}, {{{"sub/"}, {}}}); }, fails_with("in/sub/_late.json: it may"));
  EXPECT_EQ(listed({"in"}, {{{}, {"_*", ".old"}}}), "in/a.json");
  EXPECT_EQ(listed({"in"}, {{{"*.json"}, {".old/"}}}), "in/a.json in/sub/_late.json");
  EXPECT_EQ(listed({"in"}, {{{".old/*.json"}, {}}}), "in/.old/a.json");
  EXPECT_EQ(listed({"in"}, {{{"*"}, {}}}), "in/.old/a.json in/_x=1 in/a.json in/sub/_late.json");
  EXPECT_EQ(listed({"in/sub", "in/sub/_late.json"}), "in/sub/_late.json");
}

TEST_F(CorpusFiles, KeepTheirOwnNamesBesideLinks) {
  add({"in/year=2/a", "in/z", "more/b", "outside/c"});
  link("in/latest", "year=2");
  link("in/first", "z");
  EXPECT_EQ(listed({"in"}), "in/year=2/a in/z");
  link("in/early", "../more");
  link("in/out", "../outside");
  EXPECT_THAT([&] { listed({"in"}); }, fails_with("in/early: it is a link to a folder outside"));
  EXPECT_EQ(listed({"in", "more"}, {{}, Links::kAll}), "in/out/c in/year=2/a in/z more/b");
}

TEST_F(CorpusFiles, IncludeNoShardThatALinkFailsToReach) {
  add({"in/a", "tests/b"});
  link("tests/c", "../blobs/never-fetched");
  EXPECT_THAT([&] { listed({"in"}, {}, {"tests"}); }, fails_with("tests/c: it is a link that leads nowhere"));
  EXPECT_EQ(listed({"tests"}, {{{}, {"c"}}}), "tests/b");
  EXPECT_EQ(listed({"tests"}, {{}, Links::kNone}), "tests/b");
}

TEST_F(CorpusFiles, AreNeverThoseOfAnUnfinishedOutput) {
  const std::string part = text_work_path("out/sub/a");
  add({"out/other/b", part, text_work_path("out/.unfinished"), "old/a", "old/.hopsum-unfinished-x/out/b"});
  for (const char* path : {".", "out", "out/sub", "old"})
    EXPECT_THAT([&] { listed({path}, {{{"*"}, {}}}); }, fails_with("did not finish"));
  EXPECT_THAT([&] { listed({part}); }, fails_with("work file"));
  EXPECT_EQ(listed({"out/other"}), "out/other/b");
  add({text_work_path("out/.names")});
  for (const char* path : {"out/other", "out/other/b"})
    EXPECT_THAT([&] { listed({path}); }, fails_with("out/: the run that wrote it did not finish"));
}

TEST_F(CorpusFiles, AreNeverThoseOfATableWithALog) {
  add({"all/Delta/_delta_log/0.json", "all/Delta/data/day=1/a.parquet", "all/Hudi/.hoodie/hoodie.properties",
       "all/Hudi/data/day=1/a.parquet", "all/Iceberg/metadata/00001-5e.metadata.json",
       "all/Iceberg/data/day=1/a.parquet", "all/plain/metadata/about.metadata.json", "all/plain/data/a.parquet"});
  for (const std::string format : {"Delta", "Hudi", "Iceberg"}) {
    const std::string table = "all/" + format;
    const auto is_refused = fails_with(table + ": it is a table in the " += format + " format");
    EXPECT_THAT([&] { listed({table}); }, is_refused);
    EXPECT_THAT([&] { listed({table}, {{{"*.parquet"}, {"_*", ".*", "metadata"}}}); }, is_refused);
    EXPECT_THAT([&] { listed({table + "/data/day=1"}); }, is_refused);
    EXPECT_THAT([&] { listed({"all"}, {{{format + "/"}, {}}}); }, is_refused);
    EXPECT_THAT([&] { listed({"all/plain"}, {}, {table}); }, is_refused);
  }
  EXPECT_EQ(listed({"all"}, {{{"plain/"}, {}}}), "all/plain/data/a.parquet all/plain/metadata/about.metadata.json");
  add({"hudi/2020/.hoodie_partition_metadata", "hudi/2020/a.parquet"});
  EXPECT_THAT([&] { listed({"hudi/2020"}); }, fails_with("spark.read.format('hudi')"));
}

TEST_F(CorpusFiles, OfTheOtherDataAreNotThinnedByThePatterns) {
  add({"in/a.jsonl", "in/README", "in/_old", "tests/p.jsonl", "tests/q.json", "tests/_SUCCESS"});
  const Selection only_shards{{{"*.jsonl"}, {"p*", "_*"}}};
  EXPECT_EQ(listed({"in"}, only_shards, {"tests"}), "tests/p.jsonl tests/q.json | in/a.jsonl");
  // What the patterns leave of the inner path is still not other data.
  EXPECT_EQ(listed({"in"}, only_shards, {"."}), "./tests/p.jsonl ./tests/q.json | in/a.jsonl");
  add({"tests/_r.json"});
  EXPECT_THAT([&] { listed({"in"}, only_shards, {"tests"}); }, fails_with("tests/_r.json: it may"));
  EXPECT_EQ(listed({"tests"}, {}, {"tests/_r.json"}), "tests/_r.json | tests/p.jsonl tests/q.json");
  add({"none/_SUCCESS"});
  EXPECT_THAT([&] { listed({"in"}, only_shards, {"tests/q.json", "none"}); }, fails_with("none: no file was found"));
}

}  // namespace
}  // namespace hopsum::test
