// What a release stored opens whole. tests/data/released/README.md says how each file was made.
#include "helpers/process.h"

namespace hopsum::test {
namespace {

class Released : public ProgramTest, public ::testing::WithParamInterface<std::string> {
  void SetUp() override {
    const std::filesystem::path stored = bin_directory() / "../share/hopsum/test-data/released";
    std::filesystem::copy(stored / GetParam(), scratch_.path());
    std::filesystem::copy(stored / "make-data", scratch_.path());
    output_of("bash make-data");
  }
};
INSTANTIATE_TEST_SUITE_P(Version, Released, ::testing::Values("0.1.0"));

TEST_P(Released, ManifestsAreCheckedAndWrittenAlike) {
  for (const std::string list : {"m.k12", "tagged.k12"})
    EXPECT_EQ(output_of("hopsum -c " + list), "data/a: OK\n\\data/odd\\nname: OK\ndata/sub/b: OK\n");
  EXPECT_EQ(output_of("hopsum -r data"), scratch_.read("m.k12"));
  EXPECT_EQ(output_of("hopsum -r data -a kt256 --tag"), scratch_.read("tagged.k12"));
}

TEST_P(Released, TheLeafMapIsProvenAndLocatesDamage) {
  const std::string check = "hopsum disk.img --check-map disk.map --expect " + scratch_.read("disk.k12").substr(0, 64);
  EXPECT_EQ(output_of(check), "disk.img: the map is proven\ndisk.img: OK\n");
  EXPECT_EQ(output_of("hopsum disk.img --write-map new.map"), scratch_.read("disk.k12"));
  EXPECT_EQ(output_of("hopsum --compare disk.map new.map"), "new.map: OK\n");
  scratch_.overwrite("disk.img", 5 * kMiB, bytes_of("rot"));
  EXPECT_THAT(run(check).out, HasSubstr("damaged at offset 5242880, length 8192"));
}

TEST_P(Released, TreeDigestAndChunksAreTheSame) {
  EXPECT_EQ(output_of("hopsum --tree data"), scratch_.read("tree.txt"));
  EXPECT_EQ(output_of("hopsum-dedup estimate --list --chunk-size 16K data/a"), scratch_.read("chunks.jsonl"));
}

// These files are new, so each record is found and then distrusted.
TEST_P(Released, TheJournalIsReadToItsEnd) {
  scratch_.write("late", "");
  const Outcome resumed = run("hopsum -r data late -o unfinished.k12 --resume");
  EXPECT_EQ(resumed.status, 0);
  for (const std::string name : {"data/a", "data/odd\\nname", "data/sub/b"})
    EXPECT_THAT(resumed.err, HasSubstr(name + ": starting over: it may have changed"));
  EXPECT_EQ(scratch_.read("unfinished.k12"), scratch_.read("m.k12") + digest_of("") + "  late\n");
}

TEST_P(Released, TheIndexIsQueriedAndAddedTo) {
  const std::string query = "hopsum-dedup find --index index.db --json";
  EXPECT_THAT(output_of(query), HasSubstr(R"(["/srv/data/a","/srv/data/sub/b"])"));
  output_of("hopsum-dedup index data --index index.db");
  EXPECT_THAT(output_of(query), ::testing::AllOf(HasSubstr("\"/srv/data/sub/b\""), HasSubstr(scratch_.path("data/a"))));
}

}  // namespace
}  // namespace hopsum::test
