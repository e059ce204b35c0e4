#include <fcntl.h>
#include <sys/mman.h>

#include <regex>

#include "helpers/manifest_jobs.h"
#include "input/descriptor.h"

namespace hopsum::test {
namespace {

// Changes a byte, and leaves the size and the modification time as they were.
std::string rot(const std::string& path) {
  return "touch -r " + path + " time; printf X | dd of=" + path + " conv=notrunc status=none; touch -r time " + path;
}

class Update : public ManifestJobTest {
 protected:
  Update() {
    for (const char* name : {"d/a", "d/b", "d/sub/c", "d/sub.x", "d/new\nline"}) scratch_.write(name, name);
  }

  // What it reports after this change, less the files that it read and found unchanged.
  std::string update(const std::string& change = ":", UpdateRequest request = {}) {
    let_the_clock_tick();
    output_of(change);
    let_the_clock_tick();
    if (request.paths.empty()) request.paths = {"d"};
    if (request.manifest.path.empty()) request.manifest.path = "m";
    return std::regex_replace(told_by(update_manifest, request), std::regex("unchanged: d/(new\n)?.*\n"), "");
  }

  uint64_t trusted() const { return totals_.count(Status::kTrusted); }
  static UpdateRequest forced() { return {.manifest = {"m", true}}; }
};

TEST_F(Update, ReadsWhatMayHaveChangedAndWritesAFreshManifest) {
  update();
  EXPECT_EQ(totals_.count(Status::kNew), 5);
  EXPECT_EQ(update(), "");
  EXPECT_EQ(trusted(), 5);
  EXPECT_EQ(update("printf D/A >d/a; touch d/sub.x; mv d/b d/z"), "changed: d/a\nnew: d/z\ndropped: d/b\n");
  EXPECT_EQ(trusted(), 2);
  EXPECT_EQ(scratch_.read("m"), digests_under("d"));
  EXPECT_EQ(update("sort -r m | sed 's/$/\\r/' >t; mv t m"), "");
  EXPECT_EQ(trusted(), 5);
  EXPECT_EQ(scratch_.read("m"), digests_under("d"));
  for (const char* loss : {"truncate -s -1 m.hopsum-versions", "rm m.hopsum-versions; touch -d tomorrow d/a"}) {
    EXPECT_EQ(update(loss), "");
    EXPECT_EQ(trusted(), 0);
  }
  EXPECT_EQ(update(":", {.selection = {{.includes = {}, .excludes = {"sub"}}}}), "dropped: d/sub/c\n");
  EXPECT_EQ(trusted(), 3) << "a time in the future is never trusted";
}

TEST_F(Update, KeepsTheDigestOfADamagedFileUntilItIsAccepted) {
  update();
  const std::string good = scratch_.read("m");
  for (const std::string& change : std::vector<std::string>{rot("d/a"), ":", "touch d/a", "cp d/a t; mv t d/a"}) {
    EXPECT_THAT(update(change, forced()), ::testing::AllOf(fails_and_tells("damaged: d/a\n"), HasSubstr("[accept]")));
    EXPECT_EQ(scratch_.read("m"), good) << change;
  }
  EXPECT_EQ(update("printf d/a >d/a"), "") << "restored";
  update(rot("d/a") + ";" + rot("d/b"));
  EXPECT_THAT(update(":", {.accepted = {"d/a"}}), fails_and_tells("changed: d/a\ndamaged: d/b\n"));
  EXPECT_EQ(update("echo edited >d/b"), "changed: d/b\n");
  EXPECT_EQ(scratch_.read("m"), digests_under("d"));
}

TEST_F(Update, SeesDamageInAFileThatWasRestoredOrHasATimeInTheFuture) {
  for (const auto& [before, change] : {std::pair{":", "cp -a d e; rm -r d; mv e d"},
                                       {":", "tar -cf t d; rm -r d; tar -xf t"},
                                       {"touch -d tomorrow d/a", ":"}}) {
    update(std::string("rm -f m*; printf d/a >d/a; ") + before);
    const std::string good = scratch_.read("m");
    EXPECT_THAT(update(rot("d/a") + ";" + change), fails_and_tells("damaged: d/a\n")) << change;
    EXPECT_EQ(scratch_.read("m"), good);
  }
}

TEST_F(Update, FollowsADamagedFileToItsNewName) {
  update();
  for (const auto& [change, name] : {std::pair{rot("d/sub/c") + "; mv d/sub d/dir", "d/dir/c"},
                                     {":", "d/dir/c"},
                                     {"mv d/dir/c d/b", "d/b"},
                                     {":", "d/b"},
                                     {"cp d/b d/copy; rm d/b", "d/copy"}}) {
    EXPECT_THAT(update(change), fails_and_tells(name + std::string("\n"))) << change;
    EXPECT_EQ(totals_.count(Status::kDamaged), 1) << change;
    EXPECT_THAT(scratch_.read("m"), HasSubstr(line_of("d/sub/c", name))) << change;
  }
}

TEST_F(Update, SeesDamageInACopyUnderAnotherFolder) {
  update();
  EXPECT_EQ(update("cp -a d/sub d/dir; rm -r d/sub"), "new: d/dir/c\ndropped: d/sub/c\n");
  EXPECT_THAT(update(rot("d/dir/c") + "; cp -a d/dir d/far; rm -r d/dir"),
              fails_and_tells("damaged: d/dir/c -> d/far/c"));
  EXPECT_THAT(update(), fails_and_tells("damaged: d/far/c"));
  EXPECT_THAT(scratch_.read("m"), HasSubstr(line_of("d/sub/c", "d/far/c")));
}

TEST_F(Update, SeesAFileThatWasCutShortWithNoChangeOfTime) {
  update();
  EXPECT_THAT(update("touch -r d/a time; : >d/a; touch -r time d/a"), fails_and_tells("damaged: d/a\n"));
  EXPECT_THAT(update(": >d/b; : >d/empty"), fails_and_tells("damaged: d/a\nchanged: d/b\nnew: d/empty\n"));
}

TEST_F(Update, RemembersDamageThoughTheManifestLosesItsLineOrIsSpeltOtherwise) {
  update();
  const std::string good = scratch_.read("m");
  for (const std::string& change : std::vector<std::string>{rot("d/a") + "; sed -i /d.a$/d m", "rm m"}) {
    EXPECT_THAT(update(change), fails_and_tells("damaged: d/a\n"));
    EXPECT_EQ(scratch_.read("m"), good);
  }
  EXPECT_THAT(update(":", {{"./d"}}), fails_and_tells("damaged: ./d/a\n"));
  EXPECT_THAT(update(), fails_and_tells("damaged: d/a\n"));
  EXPECT_EQ(trusted(), 4);
}

TEST_F(Update, AcceptsANameHoweverItIsSpelt) {
  update();
  const std::vector<std::string> accepted{"./d/a", scratch_.path("d/sub/"), "d/new\\nline", "d/su"};
  EXPECT_THAT(update(rot("d/a") + ";" + rot("d/sub/c") + ";" + "mv d/new?line t;" + rot("t") +
                         "; mv t $'d/new\\nline'" + ";" + rot("d/sub.x"),
                     {.accepted = accepted}),
              fails_and_tells("note: d/su: no file there"));
  EXPECT_EQ(totals_.count(Status::kChanged), 3);
  EXPECT_EQ(totals_.count(Status::kDamaged), 1);
}

TEST_F(Update, RemembersADriveThatItHasSeenOnlyAbsent) {
  write_manifest({"d"}, "m");
  for (const char* change : {"mv d/sub away; mkdir d/sub", "touch d/sub/log", "echo stub >d/sub/c"})
    EXPECT_THAT(update(change), fails_and_tells("kept: d/sub/c")) << change;
  EXPECT_EQ(update("rm -r d/sub; mv away d/sub"), "");
}

TEST_F(Update, TakesFilesThatChangePlacesAsEdits) {
  update("touch -d 2020-01-01 d/a d/b");
  EXPECT_EQ(update("mv d/a t; mv d/b d/a; mv t d/b"), "changed: d/a\nchanged: d/b\n");
}

TEST_F(Update, WithNoVersionsTakesOnlyWhatIsNewerThanTheManifest) {
  write_manifest({"d"}, "m");
  EXPECT_THAT(update(rot("d/a") + "; echo edit >d/b"), fails_and_tells("unexplained: d/a\nchanged: d/b\n"));
  for (const char* change : {":", "touch d/a"}) EXPECT_THAT(update(change), fails_and_tells("unexplained: d/a\n"));
  EXPECT_THAT(scratch_.read("m"), HasSubstr(line_of("d/a", "d/a")));
  EXPECT_EQ(update(":", {.accepted = {"d"}}), "changed: d/a\n");
  EXPECT_THAT(update("sed -i '/d.b$/s/^..../0000/' m"), fails_and_tells("unexplained: d/b\n"));
}

TEST_F(Update, NeverTrustsAFileThatAMappingCanChangeUnseen) {
  char in_memory[] = "/dev/shm/hopsum-test-XXXXXX";
  ASSERT_NE(mkdtemp(in_memory), nullptr);
  for (const std::string& folder : std::vector<std::string>{"d", in_memory}) {
    const std::string path = folder + "/mapped";
    output_of("rm -f m*; cd " + folder + "; seq 9999 >mapped; echo >other");
    const Descriptor file(open(path.c_str(), O_RDWR));
    auto* bytes = static_cast<volatile char*>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0));
    bytes[0] = 'a';
    update(":", {{folder}});
    bytes[0] = 'b';
    EXPECT_THAT(update(":", {{folder}}), HasSubstr((folder == "d" ? "changed: " : "damaged: ") + path));

    EXPECT_THAT(told_by(hash_files, {{folder, "late"}, true, {{"n"}}}), fails_and_tells("[resume]"));
    bytes[0] = 'c';
    output_of("touch late");
    told_by(hash_files, {{folder, "late"}, true, {{"n", false, true}}});
    EXPECT_EQ(output_of("cat n; rm n late"), digests_under(folder) + line_of("", "late"));
    munmap(const_cast<char*>(bytes), 4096);
  }
  std::filesystem::remove_all(in_memory);
}

TEST_F(Update, KeepsTheManifestsModeAndOwner) {
  update();
  for (const std::string mode : {"444", "664", "600"}) {
    const std::string before = output_of("chmod " + mode + " m; chown 12345:54321 m || true; stat -c '%a %u %g' m");
    EXPECT_EQ(update("echo >>d/a"), "changed: d/a\n");
    EXPECT_EQ(output_of("stat -c '%a %u %g' m m.hopsum-versions"), before + before);
  }
}

TEST_F(Update, NeverListsItsOwnFilesNorTouchesAUsers) {
  output_of("echo mine >d/m.hopsum-versions");
  const std::string fresh = digests_under("d");
  for (int round = 0; round < 2; ++round) update(":", {.paths = {}, .manifest = {"d/m"}});
  EXPECT_EQ(trusted(), 6);
  EXPECT_EQ(output_of("cat d/m; rm d/m"), fresh);
  EXPECT_EQ(digests_under("d"), fresh);
}

TEST_F(Update, LeavesAFileThatIsNotItsManifest) {
  const std::pair<std::string, const char*> cases[] = {
      {"notes\n", "line 1"},
      {output_of("sha256sum d/a d/b"), "no digest in it matches"},
      {output_of("sha256sum d/a | sed s/a$/gone/"), "no digest in it matches"},
      {line_of("d/a", "d/a", {kKt128, 32, {'c'}}), "no digest in it matches"},
      {line_of("d/a", "d/a", {kKt256}), "another function"},
      {digests_under(scratch_.path("d")), "none of the folders given"}};
  for (const auto& [before, words] : cases) {
    scratch_.write("m", before);
    EXPECT_THAT(update(), fails_and_tells(words));
    EXPECT_EQ(scratch_.read("m"), before);
  }
  for (const auto& [before, words] : std::span(cases).subspan(1)) {
    scratch_.write("m", before);
    EXPECT_THAT(update("rm -f m.*", forced()), Not(HasSubstr("failed"))) << before;
    EXPECT_EQ(scratch_.read("m"), digests_under("d"));
  }
  EXPECT_THAT(update(":", {.format = {.zero_terminated = true}}), fails_and_tells("its lines end in newlines"));
  scratch_.write("m", line_of("d/a", "d/moved"));
  EXPECT_THAT(update("rm m.*"), ::testing::EndsWith("dropped: d/moved\n"));
  scratch_.write("m", line_of("d/a", "d/a"));
  EXPECT_THAT(update("rm m.*", {{"."}}), HasSubstr("unchanged: ./d/a"));
}

TEST_F(Update, KeepsTheEntriesOfWhatItCannotSee) {
  update();
  const std::string whole = scratch_.read("m");
  for (const char* hide : {"mv d/sub away; mkdir d/sub", ":", "rmdir d/sub; ln -s ../away d/sub",
                           "rm d/sub; mv away d/sub; mv d away; mkdir d", "rmdir d"}) {
    EXPECT_THAT(update(hide), fails_and_tells("kept: d/sub/c")) << hide;
    EXPECT_EQ(scratch_.read("m"), whole) << hide;
  }
  EXPECT_EQ(update("mv away d"), "");
  EXPECT_EQ(trusted(), 5);
  EXPECT_THAT(update("mv d/sub away; mkdir d/sub; echo >d/zz"), fails_and_tells("[drop_absent]"));
  EXPECT_EQ(scratch_.read("m"), whole + line_of("\n", "d/zz"));
  EXPECT_EQ(update(":", {.drops_absent = true}), "dropped: d/sub/c\n");
  update("echo >d/sub/e");
  EXPECT_EQ(update("rm d/sub/e"), "dropped: d/sub/e\n");
}

}  // namespace
}  // namespace hopsum::test
