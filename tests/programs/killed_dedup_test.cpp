// hopsum-dedup, killed as it gives its outputs their names.
#include "helpers/process.h"

namespace hopsum::test {
namespace {

class KilledDedup : public ProgramTest {
 protected:
  void SetUp() override {
    if (!plain_renames_library()) GTEST_SKIP() << "its library cannot be preloaded";
    output_of("mkdir -p in/sub; seq 3 | tee in/a in/sub/b >in/sub/c");
  }

  void kill_before(const std::string& name, const std::string& command) const {
    ASSERT_EQ(run("DIE_AT_RENAME_TO=" + name + " LD_PRELOAD=" + *plain_renames_library() + " " + command).status, 9);
  }
};

TEST_F(KilledDedup, CanBeRunAgainWhicheverOutputWasNext) {
  const std::string state = "; find . -type f -exec cksum {} + | sort -k3; rm -r out r s";
  for (const std::string first : {"-o out", "--output-dir out", "--output-dir out --near 0.8"}) {
    const std::string find = "hopsum-dedup find --lines -q in --removed r --save-digests s " + first;
    const std::string expected = output_of(find + state);
    for (const char* next : {first == "-o out" ? "out" : "out/sub/b", "r", "s"}) {
      kill_before(next, find);
      EXPECT_EQ(output_of(find + state), expected) << first << ' ' << next;
    }
  }
}

// A pipe holds little, so by the kill the program has copied most of its input to a temporary file.
TEST_F(KilledDedup, LeavesNothingOfASearchForNearDuplicates) {
  const std::string find = "hopsum-dedup find --lines -q - --near 0.8 --memory 64M --temp-dir in -o out --removed r";
  output_of("mkfifo pipe");
  const std::string before = output_of("find . | sort");
  EXPECT_EQ(
      output_of(find + " <pipe & exec 3>pipe; seq -f '%g a b c d e' 200000 >&3; kill -KILL $!; wait $! || echo $?"),
      "137\n");
  EXPECT_EQ(output_of("find . | sort"), before);
  EXPECT_THAT(output_of("(echo $(seq 99); echo $(seq 100)) | " + find), HasSubstr("1 of them near"));
}

TEST_F(KilledDedup, CostsNoFileThatChangedOrThatTheNextRunDoesNotWrite) {
  const std::string find = "hopsum-dedup find --lines -q in --output-dir out";
  kill_before("s", find + " --removed r --save-digests s");
  output_of(find + "; [ -s r ]; rm -r out r");
  kill_before("s", find + " --removed r --save-digests s");
  expect_failure("echo mine >r; " + find + " --removed r", 1, "r: it exists");
  EXPECT_EQ(scratch_.read("r"), "mine\n");
}

TEST_F(KilledDedup, LeavesNoCorpusAboveOrBelowItsFolder) {
  const std::string find = "hopsum-dedup find --lines -q in --output-dir in/out";
  kill_before("in/out/sub/c", find);
  for (const std::string paths : {"in", "in/out", "in/out/sub", "in/a --against in/out"})
    expect_failure("hopsum-dedup find --lines " + paths, 1, "in/out/: the run that wrote it did not finish");
  EXPECT_THAT(output_of(find), HasSubstr("6 repeats among 9"));
}

}  // namespace
}  // namespace hopsum::test
