#include <fcntl.h>
#include <sys/xattr.h>

#include "helpers/repair_jobs.h"
#include "input/descriptor.h"
#include "support/output_file.h"
#include "support/records.h"

namespace hopsum::test {
namespace {

// `list` is the manifest of `d`, and `backup` is a copy of that.
class FolderRepair : public RepairTest {
 protected:
  FolderRepair() {
    for (uint64_t seed = 0; const char* name : {"d/a", "d/b", "d/sub/c", "d/sub/deep/e"})
      scratch_.write(name, random_bytes(40000, ++seed));
    output_of("find d -type f -exec touch -d '1 hour ago' {} +");
    start();
  }

  void start() {
    update();
    output_of("rm -rf backup; cp -a d backup");
  }

  bool matches_backup() const { return run("diff -r -x '*.hopsum-saved-*' d backup").status == 0; }
  std::string state() const { return output_of("find d ! -type d -printf '%p %i %T@ %m ' -exec cksum {} \\; | sort"); }
  std::string undo() { return told({.manifest = "list", .undoes = true}); }

  RepairRequest request_{.manifest = "list", .sources = {"backup"}};
};

TEST_F(FolderRepair, ReplacesDamagedFilesAndPutsTheVerySameOnesBack) {
  EXPECT_EQ(told(request_), "");
  EXPECT_EQ(repaired_.checked_files, 4);
  EXPECT_THAT(work_files(), ::testing::IsEmpty());
  rot("d/a", 5);
  rot("d/sub/c", 39999);
  const std::string damaged = state();

  request_.dry_run = true;
  EXPECT_EQ(told(request_), "repaired: d/a\nrepaired: d/sub/c\nfailed");
  EXPECT_EQ(state(), damaged);
  EXPECT_THAT(work_files(), ::testing::IsEmpty());

  request_.dry_run = false;
  EXPECT_EQ(told(request_), "repaired: d/a\nrepaired: d/sub/c\n");
  EXPECT_EQ(repaired_.written_bytes, 80000);
  EXPECT_TRUE(matches_backup());
  EXPECT_EQ(told_by(audit_folder, {"list", "d"}), "");

  EXPECT_EQ(told({.manifest = "list", .undoes = true, .dry_run = true}), "undone: d/a\nundone: d/sub/c\n");
  EXPECT_TRUE(matches_backup());
  EXPECT_EQ(undo(), "undone: d/a\nundone: d/sub/c\n");
  EXPECT_EQ(state(), damaged);
  EXPECT_THAT(work_files(), ::testing::IsEmpty());
  EXPECT_THAT(undo(), fails_and_tells("nothing to undo"));
}

TEST_F(FolderRepair, LeavesEditedAndMissingFilesUnlessAsked) {
  output_of("chmod 700 backup/sub/deep; chmod 640 backup/sub/deep/e; echo edit >>d/a; rm -r d/sub/deep");
  scratch_.overwrite("d/b", 0, bytes_of("edit"));
  const std::string edited = state();
  const std::string edits =
      "left: d/a: it differs, and has been edited since the manifest was updated [sync]\n"
      "left: d/b: it differs, and has been edited since the manifest was updated [sync]\n";
  EXPECT_EQ(told(request_), edits + "left: d/sub/deep/e: it is missing [restore_missing]\nfailed");
  EXPECT_EQ(state(), edited);

  request_.restores_missing = true;
  EXPECT_EQ(told(request_), edits + "restored: d/sub/deep/e\nfailed");
  EXPECT_EQ(output_of("stat -c %a d/sub/deep d/sub/deep/e"), "700\n640\n");
  request_.syncs = true;
  EXPECT_EQ(told(request_), "repaired: d/a\nrepaired: d/b\n");
  EXPECT_TRUE(matches_backup());
  for (const std::string name : {"a", "b", "sub/deep/e"})
    EXPECT_EQ(std::filesystem::last_write_time("d/" + name), std::filesystem::last_write_time("backup/" + name));

  EXPECT_EQ(undo(), "undone: d/a\nundone: d/b\nundone: d/sub/deep/e\n");
  EXPECT_EQ(state(), edited);
  EXPECT_FALSE(std::filesystem::exists("d/sub/deep"));
}

TEST_F(FolderRepair, TakesAFileThatWasRenamedOverAnotherForAnEdit) {
  rot("d/a", 0);
  output_of("mv d/a d/b");
  EXPECT_THAT(told(request_), fails_and_tells("left: d/b: it differs, and has been edited"));
}

TEST_F(FolderRepair, RepairsEachListedHardLink) {
  output_of("ln d/a d/twin");
  start();
  rot("d/a", 0);
  EXPECT_THAT(told(request_), ::testing::AllOf(HasSubstr("repaired: d/twin\n"), Not(HasSubstr("failed"))));
  EXPECT_TRUE(matches_backup());
  EXPECT_EQ(undo(), "undone: d/a\nundone: d/twin\n");
  EXPECT_EQ(status_of("d/a").st_nlink, 2);
}

TEST_F(FolderRepair, NeedsSyncForAListWithNoRecordedTimes) {
  rot("d/a", 0);
  for (const std::string sum : {"sha256sum", "md5sum --tag", "sha512sum"}) {
    // With one damaged file alone, only the source can tell the function.
    output_of("(cd backup; " + sum + " a) | sed 's/$/\\r/' >sums");
    request_ = {.manifest = "sums", .into = "d", .sources = {"backup"}};
    EXPECT_THAT(told(request_), fails_and_tells("were never recorded [sync]\nnote: only an update of the manifest"));
    request_.syncs = true;
    EXPECT_EQ(told(request_), "repaired: a\n");
    EXPECT_TRUE(matches_backup());
    EXPECT_EQ(told({.manifest = "sums", .into = "d", .undoes = true}), "undone: a\n");
  }
}

TEST_F(FolderRepair, KnowsDamageOnceAPlainManifestIsUpdated) {
  output_of("rm list.hopsum-versions");
  rot("d/a", 0);
  EXPECT_THAT(told(request_), fails_and_tells("only an update"));
  EXPECT_EQ(told({.manifest = "list", .sources = {"backup"}, .syncs = true}), "repaired: d/a\n");
  update();
  rot("d/a", 0);
  EXPECT_EQ(told(request_), "repaired: d/a\n");
}

TEST_F(FolderRepair, BuildsNoSecondCopyInTheWrongWorkingFolder) {
  output_of("mkdir top; mv d list* top/");
  request_ = {.manifest = "top/list", .restores_missing = true, .sources = {"backup"}};
  EXPECT_THAT(told(request_), fails_and_tells(scratch_.path("top/ and not in the working folder [into]")));
  EXPECT_FALSE(std::filesystem::exists("d"));
  request_.into = ".";
  EXPECT_THAT(told(request_), Not(HasSubstr("failed")));
  EXPECT_TRUE(matches_backup());

  // A folder that is wholly lost is restored where it was.
  output_of("rm -r d top/d");
  request_.into.reset();
  EXPECT_THAT(told(request_), Not(HasSubstr("failed")));
  EXPECT_TRUE(matches_backup());
}

TEST_F(FolderRepair, NamesTheUnlistedFileThatALinkLeadsTo) {
  output_of("echo mine >d/unlisted; ln -sf unlisted d/a");
  EXPECT_THAT(told(request_), fails_and_tells("[sync]"));
  request_.syncs = true;
  EXPECT_THAT(told(request_), HasSubstr("note: d/a: a link leads from it to d/unlisted,"));
  undo();
  EXPECT_EQ(scratch_.read("d/unlisted"), "mine\n");
}

TEST_F(FolderRepair, SaysThatItCannotWriteInAFolder) {
  rot("d/a", 0);
  std::filesystem::create_directory(text_work_path("d/a"));  // stops root too, unlike a read-only folder
  EXPECT_THAT(told(request_), fails_and_tells("left: d/a: cannot write in its folder: "));
}

TEST_F(FolderRepair, TakesAKeyAndWritesNothingWithAnother) {
  const FunctionChoice keyed{.key = make_key(bytes_of("key"))};
  told_by(update_manifest, {.paths = {"d"}, .manifest = {"keyed"}, .function = keyed});
  rot("d/a", 0);
  const std::string damaged = state();
  request_ = {.manifest = "keyed", .sources = {"backup"}, .syncs = true, .function = {.key = make_key(bytes_of("k"))}};
  EXPECT_THAT(told(request_), fails_and_tells("left: d/b: no source has it"));
  EXPECT_EQ(state(), damaged);
  EXPECT_EQ(told({.manifest = "keyed", .sources = {"backup"}, .function = keyed}), "repaired: d/a\n");
}

TEST_F(FolderRepair, FindsEachSourcesRoot) {
  output_of("mkdir above few; cp -a d above/; cp -a d/sub/deep/e few/");
  for (const char* source : {"backup/", "above", "above/d", "few"}) {
    rot("d/sub/deep/e", 0);
    request_.sources = {source};
    EXPECT_EQ(told(request_), "repaired: d/sub/deep/e\n") << source;
  }
  output_of("rm list*");
  update(scratch_.path("d"));
  rot("d/a", 0);
  EXPECT_EQ(told({.manifest = "list", .into = "d", .sources = {"backup"}}), "repaired: " + scratch_.path("d/a\n"));
  EXPECT_THAT(told({.manifest = "list", .into = "above", .sources = {"backup"}}), fails_and_tells("leaves the folder"));
}

TEST_F(FolderRepair, MakesOneGoodFileOfCopiesThatAreDamagedInDifferentPlaces) {
  output_of("cp -a d one; cp -a d two; rm two/b; truncate -s 30000 one/sub/c");
  request_.sources = {"typo", "one", "two"};
  // By a majority, in more places than could be tried.
  for (size_t offset = 0; offset < 39000; offset += 1536) {
    for (size_t shift = 0; const char* copy : {"d/a", "one/a", "two/a"}) rot(copy, offset + 512 * shift++);
  }
  // With only two copies.
  for (const size_t offset : {0, 20000}) rot("d/b", offset, 3000);
  for (const size_t offset : {10000, 39999}) rot("one/b", offset);
  // Against the majority, and with a copy that is cut short.
  rot("d/sub/c", 100);
  output_of("cp d/sub/c two/sub/c");
  // Not at all, where every copy is damaged.
  for (const char* copy : {"d", "one", "two"}) rot(copy + std::string("/sub/deep/e"), 7, 9);
  output_of("cp d/sub/deep/e before");
  EXPECT_EQ(told(request_),
            "note: typo: No such file or directory\nrepaired: d/a\nrepaired: d/b\nrepaired: d/sub/c\n"
            "left: d/sub/deep/e: no source has it (one/sub/deep/e: it differs too; two/sub/deep/e: it differs too)\n"
            "failed");
  for (const std::string name : {"a", "b", "sub/c"}) EXPECT_TRUE(are_same("d/" + name, "backup/" + name)) << name;
  EXPECT_TRUE(are_same("d/sub/deep/e", "before"));
  EXPECT_THAT(work_files(), ::testing::Each(HasSubstr("saved")));
}

TEST_F(FolderRepair, KeepsAttributesAndHolesAndReportsHardLinks) {
  // An access list that gives user 1234 the right to read.
  Packer list;
  list.number<uint32_t>(2);
  for (const auto [tag, rights] : {std::pair<uint16_t, uint16_t>{1, 4}, {2, 4}, {4, 0}, {0x10, 4}, {0x20, 0}})
    list.number(tag).number(rights).number<uint32_t>(tag == 2 ? 1234 : UINT32_MAX);
  const auto set = [&](const char* path, const char* name) {
    return setxattr(path, name, list.bytes.data(), list.bytes.size(), 0) == 0;
  };
  const auto get = [](const char* path, const char* name) {
    Bytes value(1000);
    value.resize(std::max<ssize_t>(0, getxattr(path, name, value.data(), value.size())));
    return value;
  };
  output_of("truncate -s 16M d/b; ln d/sub/c link; chown 12:34 d/b || true; chmod 6751 d/b");
  start();
  for (const char* name : {"d/a", "d/b", "d/sub/c"}) rot(name, 0);
  output_of("chmod 6751 d/b");
  if (!set("d/a", "user.note") || !set("d/a", "system.posix_acl_access") || !set("d", "system.posix_acl_default"))
    GTEST_SKIP() << "no access lists here";
  const std::string show = "stat -c '%a %u %g %y' d/a d/b d/sub/c", before = output_of(show);
  EXPECT_THAT(told(request_),
              ::testing::EndsWith("note: d/sub/c: the old file has 1 other hard link, where its content "
                                  "stays unless that is repaired too\n"));
  EXPECT_TRUE(matches_backup());
  EXPECT_EQ(output_of(show), before);
  EXPECT_EQ(get("d/a", "user.note"), list.bytes);
  EXPECT_EQ(get("d/a", "system.posix_acl_access"), list.bytes);
  EXPECT_EQ(get("d/b", "system.posix_acl_access"), Bytes());
  EXPECT_LT(status_of("d/b").st_blocks, 200);
}

TEST_F(FolderRepair, WritesNothingOutsideTheFolder) {
  output_of(
      "mkdir -p in/d out; cp d/a out/a; cp -a d/sub out/; ln -s ../../out/a in/d/a; ln -s ../../out/sub in/d/sub");
  output_of("rm out/sub/c; ln -s nowhere in/d/b; cp list hostile; grep d/a list | sed 's,d/a,../out/a,' >>hostile");
  output_of("grep d/a list | sed \"s,d/a,$PWD/out/new,\" >>hostile; grep d/a list | sed 's,d/a,d/../../x,' >>hostile");
  rot("out/a", 0);
  const std::string show = "find out -printf '%p %i %C@\\n'", before = output_of(show);
  const std::string leaves = ": its name leaves the folder " + scratch_.path("in/ [into]\n"),
                    outside = ": a link leads from it to outside the folder " + scratch_.path("in/\n");
  EXPECT_EQ(told({.manifest = "hostile", .into = "in", .restores_missing = true, .sources = {"."}, .syncs = true}),
            "left: ../out/a" + leaves + "left: ../x" + leaves + "left: " + scratch_.path("out/new") + leaves +
                "left: d/a" + outside + "left: d/sub/c" + outside +
                "left: d/b: it is a link that leads nowhere\nfailed");
  EXPECT_EQ(output_of(show), before);
  EXPECT_FALSE(std::filesystem::exists("x"));
}

TEST_F(FolderRepair, FollowsALinkWithinTheFolderUnlessThatWouldSpoilAnotherFile) {
  output_of("ln -s a d/link; grep d/a list | sed s,d/a,d/link, >line; cat line >>list");
  rot("d/a", 0);
  request_.syncs = true;
  EXPECT_EQ(told(request_), "repaired: d/a\nrepaired: d/link\n");
  EXPECT_TRUE(S_ISLNK(status_of("d/link").st_mode));
  output_of("ln -sf b d/link; cp d/a backup/link");
  EXPECT_THAT(told(request_), fails_and_tells("left: d/link: a link makes it one file with d/b"));
  EXPECT_TRUE(are_same("d/b", "backup/b"));
}

TEST_F(FolderRepair, ReplacesNoFolderOrFifoOrFileInUse) {
  rot("d/sub/c", 0);
  output_of("rm d/a d/b; mkdir d/a; mkfifo d/b");
  const Descriptor held(open("d/sub/c", O_RDONLY));
  struct flock lock{.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = 100, .l_len = 1, .l_pid = 0};
  ASSERT_EQ(fcntl(held.get(), F_OFD_SETLK, &lock), 0);
  request_.syncs = request_.restores_missing = true;
  EXPECT_EQ(told(request_),
            "left: d/a: it is not a regular file\nleft: d/b: it is not a regular file\n"
            "left: d/sub/c: QEMU has it open, or another program has locked it\nfailed");
}

TEST_F(FolderRepair, WritesNothingWhereADriveSeemsNotToBeMounted) {
  request_.restores_missing = true;
  output_of("mv d/sub drive; mkdir d/sub");
  const std::string sign = ": the drive at " + scratch_.path("d/sub/ seems not to be mounted [assume_mounted]\n");
  EXPECT_EQ(told(request_), "left: d/sub/c" + sign + "left: d/sub/deep/e" + sign + "failed");
  output_of("rm list.hopsum-versions");
  EXPECT_EQ(told(request_), "left: d/sub/c" + sign + "left: d/sub/deep/e" + sign + "failed");
  EXPECT_TRUE(std::filesystem::is_empty("d/sub"));
  request_.assumes_mounted = true;
  EXPECT_EQ(told(request_), "restored: d/sub/c\nrestored: d/sub/deep/e\n");
  EXPECT_TRUE(matches_backup());
}

TEST_F(FolderRepair, LeavesNoFolderForAFileThatNoSourceHas) {
  rot("backup/sub/deep/e", 0);
  output_of("rm -r d/sub/deep");
  request_.restores_missing = true;
  EXPECT_THAT(told(request_), fails_and_tells("left: d/sub/deep/e: no source has it"));
  EXPECT_FALSE(std::filesystem::exists("d/sub/deep"));
  EXPECT_THAT(work_files(), ::testing::IsEmpty());
}

TEST_F(FolderRepair, NeverReplacesASavedFileAndUndoesNoneThatHasChanged) {
  rot("d/a", 0);
  output_of("cp d/a first");
  told(request_);
  for (const char* name : {"d/a", "d/b", "d/sub/c"}) rot(name, 1);
  output_of("cp d/a second; rm d/sub/deep/e");
  request_.restores_missing = true;
  told(request_);
  output_of("cmp first d/a.1.hopsum-saved-*; cmp second d/a.2.hopsum-saved-*; rm d/sub/c.1.*");
  rot("d/b", 2);
  rot("d/sub/deep/e", 2);
  output_of("cp d/b b; cp d/sub/deep/e e");
  for (const bool is_first : {true, false}) {
    const std::string lines = undo();
    EXPECT_THAT(lines, fails_and_tells("left: d/b: it has changed since the repair"));
    EXPECT_THAT(lines, HasSubstr("left: d/sub/deep/e: it has changed since the repair"));
    EXPECT_THAT(lines, HasSubstr("left: d/sub/c: its saved copy is gone"));
    EXPECT_EQ(repaired_.written, is_first ? 1 : 0);
  }
  output_of("cmp b d/b; cmp e d/sub/deep/e; cmp second d/a; cmp first d/a.1.hopsum-saved-*");
}

TEST_F(FolderRepair, SavesNothingIfAskedAndRefusesAMalformedList) {
  rot("d/a", 0);
  output_of("cp list bad; echo nonsense >>bad");
  EXPECT_THAT(told({.manifest = "bad", .sources = {"backup"}, .syncs = true}), fails_and_tells("malformed lines"));
  EXPECT_THAT(told({.manifest = "list", .sources = {"list"}}), fails_and_tells("error: list: "));
  request_.saves = false;
  EXPECT_EQ(told(request_), "repaired: d/a\n");
  EXPECT_THAT(work_files(), ::testing::IsEmpty());
}

TEST_F(FolderRepair, KnowsAFileByAnotherSpellingAndTakesAnyName) {
  output_of("sed 's,d/sub/c,d\\\\sub\\\\c,' list >windows");
  request_ = {.manifest = "windows", .restores_missing = true, .sources = {"backup"}};
  EXPECT_EQ(told(request_), "");

  const std::vector<std::string> names{"d/-", "d/new\nline\xff", "d/" + std::string(255, 'x'), "d/empty"};
  for (const std::string& name : names) scratch_.write(name, name == "d/empty" ? "" : "content");
  start();
  for (const std::string& name : names) rot(name, 0);
  std::filesystem::remove("d/empty");
  request_.manifest = "list";
  told(request_);
  EXPECT_TRUE(repaired_.ok && repaired_.written == 4 && matches_backup()) << transcript_.text;
  undo();
  EXPECT_TRUE(repaired_.ok && repaired_.written == 4) << transcript_.text;
}

}  // namespace
}  // namespace hopsum::test
