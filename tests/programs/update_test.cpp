// Digests and manifests that are brought up to date.
#include "helpers/process.h"

namespace hopsum::test {
namespace {

using ::testing::AllOf;

class ChangedImage : public ProgramTest {
 protected:
  ChangedImage() {
    scratch_.write("image", random_bytes(kMiB + 100));
    output_of("hopsum image --write-map map");
    scratch_.overwrite("image", 100'000, bytes_of("new"));
    digest_ = output_of("hopsum --no-names image").substr(0, 64);
  }

  std::string with_list(const std::string& list) {
    scratch_.write("list", list);
    return "hopsum image --base-map map --changed list";
  }

  std::string digest_;
};

TEST_F(ChangedImage, GetsItsDigestFromAListInAnyForm) {
  for (const char* list : {"100000 3", "\xEF\xBB\xBF# night\r\n\r\n 100002\t1 # x\r\n0x186A0 2\r\n5 0\r\n",
                           R"([{"offset":0,"length":98304,"type":0,"description":"clean"},
            {"offset":98304,"length":8192,"type":1,"description":"dirty"},
            {"offset":106496,"length":942180,"type":0,"description":"clean"}])",
                           "     0  98304  0  clean\n 98304  8192  1  dirty\n106496  942180  0  clean\n"}) {
    EXPECT_THAT(output_of(with_list(list) + " --json"),
                AllOf(HasSubstr(digest_), HasSubstr(R"("read_bytes":16484,"reused_bytes":1032192)")))
        << list;
  }
  // What a bitmap leaves out is read.
  EXPECT_EQ(output_of(with_list("0 65536 0 clean\n") + " --no-names"), digest_ + "\n");
  EXPECT_THAT(run(with_list("100000 3")).err, HasSubstr("16.1 KiB read, and 1008.0 KiB reused on trust"));
}

TEST_F(ChangedImage, IsRefusedAListThatCannotBeTrusted) {
  for (const auto& [list, words] :
       {std::pair{R"([{"offset":0,"length":1048676,"type":0,"description":"data"}])", "allocation map"},
        {R"([{"start":0,"length":9,"depth":0,"zero":false,"data":true}])", "allocation map"},
        {"0 65536 3 hole,zero", "allocation map"},
        {R"([{"offset":0,"length":9,"type":1}])", "lacks"},
        {R"([{"offset":0,"length":9,"description":"dirty"})", "not valid JSON"},
        {"[[100000, 3]]", "not the list"},
        {"100000 3\n7\n", "line 2: it is not OFFSET LENGTH"},
        {"100000 -3", "not OFFSET LENGTH"},
        {"#\r100000 3\r", "carriage return"},
        {"9000000 1", "another disk"},
        {"200000 3", "offset 98304 differ"},
        {"0 0", "offset 98304 differ"},
        {"", "it is empty"},
        {"\xEF\xBB\xBF\r\n", "it is empty"}}) {
    expect_failure(with_list(list) + " --write-map new", 1, words);
  }
  expect_failure(with_list("100000 3") + " --write-map new --expect " + std::string(64, '0'), 1, "not written");
  EXPECT_EQ(output_of("ls"), "image\nlist\nmap\n");
}

TEST_F(ChangedImage, HasItsMapRenewedInPlaceByEveryRoute) {
  const Daemon daemon(scratch_, "--root .");
  const std::string server = " --server " + daemon.address();
  uint64_t offset = 100'000;
  for (const std::string& route : {std::string(), server, server + " --streams 2", server + " --on-server"}) {
    const std::string command = with_list(std::to_string(offset) + " 3") + " --write-map map --force" + route;
    EXPECT_EQ(output_of(command), output_of("hopsum image")) << route;
    EXPECT_EQ(output_of("hopsum image --check-map map; head -c 9000 /dev/zero >>image"), "image: OK\n");
    scratch_.overwrite("image", offset += 50'000, bytes_of("new"));
  }
  EXPECT_THAT(run("hopsum image --write-map m; hopsum image --base-map m --changed <(echo 0 0) --write-map n; mv n "
                  "n.hopsum-part; hopsum image --write-map n --resume")
                  .err,
              HasSubstr("starting over: the earlier run took leaves from a base map"));
}

TEST_F(ChangedImage, IsCheckedOnALargerDevice) {
  const Daemon daemon(scratch_, "--root .");
  const std::string server = " --server " + daemon.address();
  output_of("hopsum image --write-map map --force; cat image image >stick; head -c 1M image >short");
  for (const std::string& route : {std::string(), server, server + " --on-server"}) {
    const std::string hopsum = "hopsum" + route;
    EXPECT_EQ(output_of(hopsum + " stick --range 1048676:1048676 --expect " + digest_), "stick: OK\n");
    EXPECT_EQ(output_of(hopsum + " stick --range 0:1048676 --check-map map"),
              "stick: bytes 0 to 1048675 of 2097352 OK; the rest was not checked\n");
    for (const char* failing : {" stick", " stick --range 0:2M", " short --range 0:8K"})
      EXPECT_THAT(run(hopsum + failing + " --check-map map").out, HasSubstr("the length has changed")) << failing;
    expect_failure(hopsum + " short --range 1:1M", 1, "which has 1048576 bytes");
  }
  expect_failure("cat image | hopsum --range 0:1", 1, "a pipe has no ranges");
}

class Update : public ProgramTest {
 protected:
  Update() {
    for (const char* name : {"d/a", "d/b", "d/sub/c", "d/sub.x", "d/new\nline"}) scratch_.write(name, name);
  }

  // What it reports, and then its messages.
  std::string update(const std::string& before, const std::string& options = "") {
    output_of(before);
    let_the_clock_tick();
    const Outcome outcome = run("hopsum -r d -o m --update " + options);
    return outcome.out + outcome.err + (outcome.status == 0 ? "" : "failed");
  }
};

TEST_F(Update, ReadsWhatMayHaveChangedAndWritesAFreshManifest) {
  const Daemon daemon(scratch_, "--root d");
  for (const std::string& route :
       {std::string(), "--server " + daemon.address(), "--on-server --server " + daemon.address()}) {
    EXPECT_THAT(update("rm -f m d/z; echo a >d/a; echo b >d/b", route), HasSubstr("0 changed, 5 new"));
    EXPECT_EQ(update(":", route),
              "hopsum: 5 trusted and not read, 0 read and unchanged, 0 changed, 0 new, 0 dropped\n");
    EXPECT_EQ(
        update("cp -p d/a t; echo A >d/a; touch -r t d/a d/sub.x; mv d/b d/z", route),
        "changed: d/a\nnew: d/z\ndropped: d/b\nhopsum: 2 trusted and not read, 1 read and unchanged, 1 changed, 1 "
        "new, 1 dropped\n");
    EXPECT_EQ(scratch_.read("m"), output_of("hopsum -r d"));
  }
  EXPECT_THAT(update("sort -r m | sed '/d.a$/s/^..../0000/; s/$/\\r/' >t; mv t m"),
              HasSubstr("changed: d/a\nhopsum: 4 trusted"));
  EXPECT_EQ(scratch_.read("m"), output_of("hopsum -r d"));
  EXPECT_THAT(update("truncate -s -1 m.hopsum-versions"), HasSubstr("0 trusted and not read, 5 read and unchanged"));
  EXPECT_THAT(update("rm m.hopsum-versions; touch -d tomorrow d/a"), HasSubstr("0 trusted and not read, 5 read"));
  EXPECT_THAT(update(":", "--json --exclude sub"),
              AllOf(HasSubstr(R"("d/a","status":"unchanged")"), HasSubstr(R"("d/z","status":"trusted")"),
                    HasSubstr(R"("d/sub/c","status":"dropped")")));
}

TEST_F(Update, NeverListsItsOwnFilesNorTouchesAUsers) {
  const std::string fresh = output_of("echo mine >d/m.hopsum-versions; hopsum -r d");
  let_the_clock_tick();
  EXPECT_THAT(run("for i in 1 2; do hopsum -r d -o d/m --update; done").err, HasSubstr("6 trusted"));
  EXPECT_EQ(scratch_.read("d/m"), fresh);
  EXPECT_EQ(output_of("rm d/m; hopsum -r d"), fresh);
  EXPECT_EQ(output_of("hopsum -r d -o d/n --update >/dev/null; rm d/n; hopsum -r d"), fresh);
}

TEST_F(Update, LeavesAFileThatIsNotItsManifest) {
  for (const auto& [make, words] : {std::pair{"echo notes", "line 1"},
                                    {"sha256sum d/a d/b", "no digest in it matches"},
                                    {"sha256sum d/a | sed s/a$/gone/", "no digest in it matches"},
                                    {"hopsum -r d --custom c", "no digest in it matches"},
                                    {"hopsum -r d -a kt256", "another function"},
                                    {"hopsum -r ./d", "none of the folders given"}}) {
    const std::string before = output_of(std::string(make) + " | tee m");
    EXPECT_THAT(update(":"), AllOf(HasSubstr(words), HasSubstr("failed")));
    EXPECT_EQ(scratch_.read("m"), before);
  }
  EXPECT_THAT(update(":", "--force"), HasSubstr("5 new, 5 dropped"));
  EXPECT_THAT(update(":", "-z"), HasSubstr("its lines end in newlines"));
  EXPECT_THAT(update("rm m.*; hopsum d/a | sed s/a$/moved/ >m"), HasSubstr("5 new, 1 dropped"));
  EXPECT_THAT(run("cd d; hopsum a b >../n; hopsum -r . -o ../n --update").err, HasSubstr("2 read and unchanged"));
}

TEST_F(Update, KeepsTheEntriesOfWhatItCannotSee) {
  update(":");
  const std::string whole = scratch_.read("m");
  for (const char* hide : {"mv d/sub away; mkdir d/sub", ":", "rmdir d/sub; ln -s ../away d/sub",
                           "rm d/sub; mv away d/sub; mv d away; mkdir d", "rmdir d"}) {
    EXPECT_THAT(update(hide), AllOf(HasSubstr("kept: d/sub/c"), HasSubstr("failed"))) << hide;
    EXPECT_EQ(scratch_.read("m"), whole) << hide;
  }
  EXPECT_THAT(update("mv away d"), HasSubstr("5 trusted"));
  EXPECT_THAT(update("mv d/sub away; mkdir d/sub; echo >d/zz"), HasSubstr("--drop-absent"));
  EXPECT_EQ(scratch_.read("m"), whole + output_of("hopsum d/zz"));
  EXPECT_THAT(update(":", "--drop-absent"), AllOf(HasSubstr("dropped: d/sub/c"), Not(HasSubstr("failed"))));
  update("echo >d/sub/e");
  EXPECT_THAT(update("rm d/sub/e"), AllOf(HasSubstr("dropped: d/sub/e"), Not(HasSubstr("failed"))));
}

TEST_F(Update, KeepsTheEntriesOfADriveWhoseMountPointIsGone) {
  const std::string mounted =
      "mkdir d/usb; unshare -rm sh -c 'mount -t tmpfs none d/usb && echo >d/usb/f && hopsum -r d -o m --update'";
  if (run(mounted).status != 0) GTEST_SKIP() << "no mount can be made";
  for (const char* change : {"echo >d/usb/stray", "echo stub >d/usb/f", "rm -r d/usb", ":"})
    EXPECT_THAT(update(change), AllOf(HasSubstr("kept: d/usb/f"), HasSubstr("not to be mounted"))) << change;
}

TEST_F(Update, MovesAListOfSha256OverOnlyIfAllPassed) {
  scratch_.write("d/large", random_bytes(3 * kMiB));
  const std::string list = "find d -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum";
  EXPECT_EQ(output_of(list + " --tag | HOPSUM_SERVER=unix:nothing hopsum -a sha256 -c | grep -c ': OK'"), "6\n");
  EXPECT_EQ(output_of(list + " >sums; hopsum -a sha256 -c sums -o m --quiet; cat m"), output_of("hopsum -r d"));
  for (const auto& [command, words] : {std::pair{"cat sums; echo junk", "improperly formatted"},
                                       {"cat sums; md5sum d/a", "one of SHA-256 has 32"},
                                       {"hopsum --tag d/a", "tagged KT128"},
                                       {":", "no file was verified"},
                                       {"echo >>d/large; cat sums", "did NOT match"}}) {
    expect_failure(std::string("(") + command + ") >list; hopsum -a sha256 -c list -o new", 1, words);
    EXPECT_EQ(output_of("ls"), "d\nlist\nm\nsums\n");
  }
  expect_failure("hopsum -a sha256 -c sums -o sums --force", 1, "also an input");
  expect_failure("sha256sum d/a | hopsum -a sha256 -c -o d/a --force", 1, "also an input");
  expect_failure("hopsum -a sha256 d/a", 2, "needs --check");
  expect_failure("hopsum -a sha256 -c sums --server local", 2, "does not take --server");
}

TEST_F(Update, ReportsProgressToALogOnlyIfAsked) {
  const std::string slow = "(head -c 3M /dev/zero; until grep -q progress log; do sleep 0.1; done) | hopsum ";
  output_of(": >log; " + slow + "2>unasked & " + slow + "--progress 2>log; wait");
  EXPECT_THAT(scratch_.read("log"), ::testing::StartsWith("hopsum: progress: 3.0 MiB, "));
  EXPECT_EQ(scratch_.read("unasked"), "");
}

}  // namespace
}  // namespace hopsum::test
