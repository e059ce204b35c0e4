// What the programs write, and what they leave alone.
#include "helpers/process.h"

namespace hopsum::test {
namespace {

class Output : public ProgramTest {
 protected:
  Output() {
    scratch_.write("d/a", "one\n");
    scratch_.write("d/b", "two\n");
  }
};

TEST_F(Output, ThatIsFinishedIsReplacedOnlyByForce) {
  const std::string manifest = output_of("hopsum -r d -o m; hopsum d/a --write-map map >/dev/null; cat m");
  expect_failure("rm d/b; hopsum -r d -o m --resume", 1, "use --force");
  expect_failure("echo >>d/a; hopsum d/a --write-map map --resume", 1, "use --force");
  EXPECT_EQ(scratch_.read("m"), manifest);
  EXPECT_EQ(output_of("hopsum -r d -o m --resume --force; wc -l <m; ls"), "1\nd\nm\nmap\n");
}

TEST_F(Output, LeavesUsersFilesWithTheNamesOfWorkFilesAlone) {
  for (const char* content : {"mine", ""}) {
    for (const char* suffix : {"part", "journal", "leaves"})
      scratch_.write(std::string("d/m.hopsum-") + suffix, content);
    const std::string all = output_of("rm -f d/m; hopsum d/*");
    EXPECT_EQ(output_of("hopsum -r d -o d/m; cat d/m; rm d/m"), all);
    EXPECT_EQ(
        output_of(
            "hopsum -r d -o d/m --resume; hopsum d/a --write-map d/m --force --resume >/dev/null; rm d/m; hopsum d/*"),
        all);
  }
  output_of("echo key >k.hopsum-journal; hopsum -r d -o k --key-file k.hopsum-journal");
  EXPECT_EQ(scratch_.read("k.hopsum-journal"), "key\n");
  expect_failure("hopsum -r d gone -o j || hopsum -r j.hopsum-journal -o j", 1, "also an input");
  EXPECT_THAT(run("touch gone; hopsum -r d gone -o j --resume").err, Not(HasSubstr("no unfinished job")));
}

TEST_F(Output, OfAKilledRunIsNeverListedAsData) {
  const std::string before = output_of("hopsum -r d; hopsum --tree d; mkfifo pipe");
  {
    const Process killed(scratch_.path(), "exec hopsum -r d pipe -o d/m");
    ASSERT_TRUE(eventually([&] { return output_of("ls d | wc -l") == "5\n"; }));
    expect_failure("hopsum -r d -o d/m", 1, "another run");
  }
  EXPECT_EQ(output_of("hopsum -r d; hopsum --tree d"), before);
  EXPECT_EQ(output_of("find d -type f | hopsum --files-from - | wc -l"), "2\n");
  EXPECT_EQ(output_of("hopsum -r d -o d/m; ls d"), "a\nb\nm\n");
}

TEST_F(Output, OfAnIndexNeverCostsAFileBesideIt) {
  for (const std::string suffix : {"-journal", "-wal"}) {
    scratch_.write("trip" + suffix, "Dear diary");
    for (const std::string database :
         {"rm -f trip", ": >trip", "echo notes >trip", "hopsum-dedup index d --index i; mv i trip"}) {
      EXPECT_EQ(run(database + "; hopsum-dedup find --index trip").status, 1) << database;
      EXPECT_EQ(run("hopsum-dedup index d --index trip").status, 1) << database;
      EXPECT_EQ(scratch_.read("trip" + suffix), "Dear diary") << database;
    }
    output_of("rm trip*");
  }
}

TEST_F(Output, IsNoMoreOpenThanItsInputs) {
  const auto mode_after = [&](const std::string& change) {
    return output_of(
        "umask 022; rm -f out map; chmod 755 d; chmod 644 d/*; " + change +
        "; hopsum-dedup find --lines d -o out >/dev/null; hopsum d/b --write-map map >/dev/null; stat -c %a out map");
  };
  EXPECT_EQ(mode_after(":"), "644\n644\n");
  EXPECT_EQ(mode_after("chmod 600 d/b"), "600\n600\n");
  EXPECT_EQ(mode_after("chmod 640 d/b"), "640\n640\n");
  EXPECT_EQ(mode_after("chmod 700 d"), "600\n600\n");
}

TEST_F(Output, AppearsOnAMountWithOnlyPlainRenames) {
  const std::optional<std::string> library = plain_renames_library();
  if (!library) GTEST_SKIP() << "its library cannot be preloaded";
  const std::string plain = "export LD_PRELOAD=" + *library;
  EXPECT_EQ(output_of(plain + "; hopsum -r d -o m; hopsum d/a --write-map map >/dev/null; hopsum -c m --quiet; ls"),
            "d\nm\nmap\n");
  expect_failure(plain + "; (until ls late.* >/dev/null; do :; done; echo mine >late) | hopsum -o late", 1,
                 "it exists");
  EXPECT_EQ(scratch_.read("late"), "mine\n");
}

}  // namespace
}  // namespace hopsum::test
