#include "helpers/manifest_jobs.h"

namespace hopsum::test {
namespace {

class Audit : public ManifestJobTest {
 protected:
  void make(std::initializer_list<const char*> names) {
    for (const char* name : names) scratch_.write(name, name);
  }

  // With names such as ./a.
  void write_from_within(const std::string& folder, const std::string& path, const Selection& selection = {}) {
    std::filesystem::current_path(folder);
    write_manifest({"."}, scratch_.path(path), selection);
    std::filesystem::current_path(scratch_.path());
  }

  std::string audit(const std::string& folder) { return told_by(audit_folder, {"before", folder}); }
  std::string compare() { return told_by(compare_copies, {"before", "after"}); }
};

TEST_F(Audit, AndAComparisonFindTheSameDifferences) {
  make({"d/same", "d/changed", "d/gone", "d/old/moved"});
  write_from_within("d", "d/sums");
  EXPECT_EQ(told_by(audit_folder, {"d/sums", "d"}), "");
  output_of("cd d; mv sums ../before; echo more >>changed; rm gone; mv old new; echo fresh >fresh");
  write_from_within("d", "after");
  for (const std::string& told : {audit("d"), compare()})
    EXPECT_EQ(told, "changed: changed\nmissing: gone\nnew: fresh\nmoved: old/moved -> new/moved\nfailed");
  EXPECT_EQ(totals_.count(Status::kUnchanged), 1);
}

TEST_F(Audit, RefusesAListThatProvesNothing) {
  make({"d/a"});
  for (const auto& [list, words] : {std::pair<std::string, const char*>{"", "no file was verified"},
                                    {line_of("d/a", "../z"), "not under d"},
                                    {line_of("d/a", "a") + "junk\n", "nothing was compared"},
                                    {line_of("d/a", "a") + line_of("other", "a"), "listed twice"}}) {
    scratch_.write("before", list);
    EXPECT_THAT(audit("d"), fails_and_tells(words));
  }
}

TEST_F(Audit, TakesAManifestOfAnyPrefixForTheFolderOrACopy) {
  make({"d/only/x", "d/only/y"});
  output_of("cp -r d copy");
  const std::string name = std::filesystem::path(scratch_.path()).filename();
  for (const std::string& folder : std::vector<std::string>{"d", "./d/", scratch_.path("d"), "../" + name + "/d"}) {
    write_manifest({folder}, "before");
    EXPECT_EQ(audit("d"), "") << folder;
    EXPECT_THAT(audit("copy"), ::testing::MatchesRegex("copy: [^ ]*d/ copy\n")) << folder;
  }
  scratch_.write("before", line_of("d/only/x", R"(d\only\x)") + line_of("d/only/y", "d/only/y"));
  EXPECT_EQ(audit("d"), "");
  write_manifest({"d", "copy"}, "before");
  EXPECT_EQ(audit("d"), "note: before: not audited, since they are not under d: 2 of its names\n");
  write_manifest({"d"}, "before");
  output_of("rm -r d");
  EXPECT_EQ(audit("copy"), "copy: d/ copy\n");
}

TEST_F(Audit, FindsASubfolderHoweverTheNamesAreSpelt) {
  make({"a/notes", "a/2020/notes", "a/2020/x", "a/2021/y"});
  output_of("ln -s . link");
  const std::vector<std::string> spellings{"a", "./a", scratch_.path("a"), scratch_.path("link/a")};
  for (const std::string& listed : spellings) {
    write_manifest({listed}, "before");
    for (const std::string& above : spellings) {
      const std::string folder = above + "/2020";
      EXPECT_EQ(audit(folder), "note: before: not audited, since they are not under " + folder + ": 2 of its names\n")
          << listed;
    }
  }
  output_of("rm a/2020/x");
  EXPECT_THAT(audit("a/2020"), fails_and_tells("missing: x"));
}

TEST_F(Audit, AndAComparisonFindTheRootsOfTwoCopies) {
  make({"here/x/a", "here/x/b", "here/c"});
  output_of("mkdir far; cp -r here there; cp -r here far/away");
  write_manifest({"here"}, "before");
  for (const std::string& copy : std::vector<std::string>{"there", "./there", "far/away", scratch_.path("there")}) {
    write_manifest({copy}, "after");
    EXPECT_EQ(compare(), "copy: here/ " + copy.substr(copy.starts_with("./") ? 2 : 0) + "/\n");
  }
  write_from_within("there", "after");
  EXPECT_EQ(compare(), "copy: here/ ./\n");
  output_of("echo rot >>there/c; mv there/x/b there/b");
  write_manifest({"there"}, "after");
  EXPECT_EQ(compare(), "copy: here/ there/\nchanged: c\nmoved: x/b -> b\nfailed");
  EXPECT_EQ(audit("there"), "copy: here/ there\nchanged: c\nmoved: x/b -> b\nfailed");
}

TEST_F(Audit, AndAComparisonTakeNoSubfolderForARoot) {
  for (const char* move : {"mv data/raw data/cooked", "mv data/raw/* data"}) {
    for (const bool is_within : {false, true}) {
      output_of("rm -rf data");
      make({"data/raw/x", "data/raw/y"});
      is_within ? write_from_within("data", "before") : write_manifest({"data"}, "before");
      output_of(move);
      is_within ? write_from_within("data", "after") : write_manifest({"data"}, "after");
      EXPECT_THAT(audit("data"), fails_and_tells("moved: raw/x -> ")) << move << is_within;
      EXPECT_THAT(compare(), fails_and_tells("raw/x -> ")) << move << is_within;
    }
  }
}

TEST_F(Audit, CallsNothingMissingOrMovedThatIsNot) {
  for (const char* name : {"d/p/twin", "d/q/twin"}) scratch_.write(name, "twin");
  for (const char* name : {"d/p/empty", "d/lock"}) scratch_.write(name, "");
  make({"d/p/1", "d/q/2"});
  write_from_within("d", "before");
  output_of("cd d; mv p z; mv q k; mv lock fresh");
  write_from_within("d", "after");
  for (const std::string& told : {audit("d"), compare()}) {
    EXPECT_EQ(told,
              "missing: lock\nnew: fresh\nmoved: q/2 -> k/2\nmoved: q/twin -> k/twin\nmoved: p/1 -> z/1\n"
              "moved: p/empty -> z/empty\nmoved: p/twin -> z/twin\nfailed");
  }
  output_of("cd d; ln -s k/2 link; ln -s z via");
  write_from_within("d", "before", {.links = Links::kAll});
  EXPECT_EQ(audit("d"), "");
  output_of("rm d/fresh; mkfifo d/fresh");
  EXPECT_EQ(audit("d"), "failure: d/fresh: it is listed, but is a FIFO\nunreadable: fresh\nfailed");
}

}  // namespace
}  // namespace hopsum::test
