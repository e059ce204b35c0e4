// What a release stored opens whole. tests/data/released/README.md says how each file was made.
#include <cstring>

#include "helpers/process.h"

namespace hopsum::test {
namespace {

class Released : public ProgramTest {
  void SetUp() override {
    const std::filesystem::path stored = bin_directory() / "../share/hopsum/test-data/released";
    for (const char* name : {"504c0bc", "aa87757", "make-data", "make-more-data"})
      std::filesystem::copy(stored / name, scratch_.path());
    output_of("bash make-data; bash make-more-data");
  }
};

TEST_F(Released, ManifestsAreCheckedAndWrittenAlike) {
  for (const std::string list : {"m.k12", "tagged.k12"})
    EXPECT_EQ(output_of("hopsum -c " + list), "data/a: OK\n\\data/odd\\nname: OK\ndata/sub/b: OK\n");
  EXPECT_EQ(output_of("hopsum -r data"), scratch_.read("m.k12"));
  EXPECT_EQ(output_of("hopsum -r data -a kt256 --tag"), scratch_.read("tagged.k12"));
}

TEST_F(Released, TheLeafMapIsProvenAndLocatesDamage) {
  const std::string check = "hopsum disk.img --check-map disk.map --expect " + scratch_.read("disk.k12").substr(0, 64);
  EXPECT_EQ(output_of(check), "disk.img: the map is proven\ndisk.img: OK\n");
  EXPECT_EQ(output_of("hopsum disk.img --write-map new.map"), scratch_.read("disk.k12"));
  EXPECT_EQ(output_of("hopsum --compare disk.map new.map"), "new.map: OK\n");
  scratch_.overwrite("disk.img", 5 * kMiB, bytes_of("rot"));
  EXPECT_THAT(run(check).out, HasSubstr("damaged at offset 5242880, length 8192"));
}

TEST_F(Released, TreeDigestAndChunksAreTheSame) {
  EXPECT_EQ(output_of("hopsum --tree data"), scratch_.read("tree.txt"));
  EXPECT_EQ(output_of("hopsum-dedup estimate --list --chunk-size 16K data/a"), scratch_.read("chunks.jsonl"));
}

// These files are new, so each record is found and then distrusted.
TEST_F(Released, TheJournalIsReadToItsEnd) {
  scratch_.write("late", "");
  const Outcome resumed = run("hopsum -r data late -o unfinished.k12 --resume");
  EXPECT_EQ(resumed.status, 0);
  for (const std::string name : {"data/a", "data/odd\\nname", "data/sub/b"})
    EXPECT_THAT(resumed.err, HasSubstr(name + ": starting over: it may have changed"));
  EXPECT_EQ(scratch_.read("unfinished.k12"), scratch_.read("m.k12") + digest_of("") + "  late\n");
}

TEST_F(Released, TheIndexIsQueriedAndAddedTo) {
  const std::string query = "hopsum-dedup find --index index.db --json";
  EXPECT_THAT(output_of(query), HasSubstr(R"(["/srv/data/a","/srv/data/sub/b"])"));
  output_of("hopsum-dedup index data --index index.db");
  EXPECT_THAT(output_of(query), ::testing::AllOf(HasSubstr("\"/srv/data/sub/b\""), HasSubstr(scratch_.path("data/a"))));
}

// The size and time of a saved version are what tell damage from an edit, so this finds damage only if it is read.
TEST_F(Released, FileVersionsAreRead) {
  const std::string versions = scratch_.read("updated.k12.hopsum-versions");
  int64_t modified_ns = 0;
  std::memcpy(&modified_ns, &versions[versions.find("data/sub/b") + 10 + 24], sizeof modified_ns);
  scratch_.overwrite("data/sub/b", 0, bytes_of("rot"));
  const std::string time = std::to_string(modified_ns).insert(10, ".");
  const std::string manifest = scratch_.read("updated.k12");
  EXPECT_EQ(run("touch -d @" + time + " data/sub/b; hopsum -r data -o updated.k12 --update").out,
            "damaged: data/sub/b\n");
  EXPECT_EQ(scratch_.read("updated.k12"), manifest);
}

TEST_F(Released, AMapWithLayersIsProven) {
  EXPECT_EQ(
      output_of("hopsum changed.img --check-map changed.map --expect " + scratch_.read("changed.k12").substr(0, 64)),
      "changed.img: the map is proven\nchanged.img: OK\n");
  EXPECT_THAT(run("hopsum --compare disk.map changed.map").out, HasSubstr("at offset 98304, length 8192"));
}

TEST_F(Released, SetsOfDigestsAreCompared) {
  EXPECT_EQ(output_of(R"(echo '{"text":"new"}' >>corpus.jsonl; hopsum-dedup find --records --field text corpus.jsonl )"
                      "--against records.digests -o out >/dev/null; cat out"),
            "{\"text\":\"new\"}\n");
  EXPECT_THAT(output_of("hopsum-dedup find data/a --against files.digests"), HasSubstr("data/a"));
  EXPECT_THAT(output_of("hopsum-dedup find disk.img --against files.digests"), Not(HasSubstr("disk.img")));
}

TEST_F(Released, TheTensorListIsCheckedAndWrittenAlike) {
  EXPECT_EQ(output_of("hopsum --tensors -c tensors.k12"), "model.safetensors#w%230: OK\n");
  EXPECT_EQ(output_of("hopsum --tensors -c tensors.k12 --audit model.safetensors"), "");
  const Daemon daemon(scratch_);
  for (const std::string& route : {std::string(), " --server " + daemon.address()})
    EXPECT_EQ(output_of("hopsum --tensors model.safetensors" + route), scratch_.read("tensors.k12"));
  expect_failure("hopsum --tensors model.safetensors --on-server --server " + daemon.address(), 2, "cannot be read");
}

}  // namespace
}  // namespace hopsum::test
