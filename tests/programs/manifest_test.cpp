// How hopsum prints what the manifest jobs find, and the cases that need a mount, a daemon or its own modules.
#include <unistd.h>

#include "helpers/process.h"

namespace hopsum::test {
namespace {

class Manifests : public ProgramTest {
 protected:
  Manifests() {
    for (const char* name : {"d/a", "d/b", "d/sub/c"}) scratch_.write(name, name);
    let_the_clock_tick();
  }

  // Its output, its messages and its status.
  std::string all_of(const std::string& command) const {
    const Outcome outcome = run(command);
    return outcome.out + outcome.err + std::to_string(outcome.status);
  }
};

TEST_F(Manifests, AreCheckedAsCoreutilsDoesIt) {
  output_of("hopsum -r d -o m; echo junk >>m; echo >>d/a; rm d/b");
  const std::string errors =
      "hopsum: d/b: No such file or directory\nhopsum: m: line 4: it is neither HEX  NAME nor TAG (NAME) = HEX\n";
  EXPECT_EQ(all_of("hopsum -c -w --strict m"),
            "d/a: FAILED\nd/b: FAILED open or read\nd/sub/c: OK\n" + errors +
                "hopsum: WARNING: 1 line is improperly formatted\nhopsum: WARNING: 1 listed file could not be read\n"
                "hopsum: WARNING: 1 computed checksum did NOT match\n1");
  EXPECT_EQ(all_of("hopsum -c m --status"), errors + "1");
  EXPECT_EQ(run("hopsum -c m --quiet --ignore-missing --json").out, R"({"name":"d/a","status":"failed"})"
                                                                    "\n");
  EXPECT_EQ(output_of("hopsum -rz d | hopsum -cz --quiet; hopsum d/sub/c --expect " + digest_of("d/sub/c")),
            "d/sub/c: OK\n");
  expect_failure("hopsum </dev/null | hopsum -c", 1, "standard input");
  expect_failure("hopsum -l 31 d/a | hopsum -c", 1, "give its length with --length");
}

TEST_F(Manifests, KeepOddNamesAsText) {
  scratch_.write("d/\xFF\xFE", "");
  EXPECT_THAT(output_of("hopsum -r d --json"), HasSubstr(R"("name_base64":"ZC///g==")"));
  EXPECT_EQ(run("hopsum $'\\e[2J'").err, "hopsum: \\x1b[2J: No such file or directory\n");
}

TEST_F(Manifests, OfACopyAreAuditedAndComparedByEveryRoute) {
  output_of("hopsum -r d -o m; mkdir srv; cp -r d srv/copy; cd srv/copy; echo >>a; mv b z; ln -s a link");
  const Daemon daemon(scratch_, "--root srv");
  const std::string differences = "changed: a\nmoved: b -> z\n", server = " --server " + daemon.address();
  for (const std::string& route : {std::string(), server, server + " --on-server"}) {
    EXPECT_EQ(all_of("hopsum -c m --audit srv/copy" + route),
              differences +
                  "hopsum: srv/copy is taken for a copy of d/\nhopsum: srv/copy/link: skipped a symbolic link\n"
                  "hopsum: 1 unchanged, 1 changed, 0 missing, 0 new, 1 moved\n1");
    EXPECT_EQ(all_of("hopsum -c m --audit srv/copy --quiet" + route), differences + "1");
  }
  EXPECT_EQ(run("hopsum -r srv/copy | hopsum --compare m - --json").out, R"({"name":"a","status":"changed"})"
                                                                         "\n"
                                                                         R"({"name":"z","status":"moved","from":"b"})"
                                                                         "\n");
  const std::string as_user = geteuid() == 0 ? "setpriv --bounding-set -dac_override,-dac_read_search " : "";
  EXPECT_THAT(run("chmod 0 d/sub; trap 'chmod 755 d/sub' EXIT; " + as_user + "hopsum -c m --audit d").err,
              HasSubstr("0 missing, 0 new, 0 moved, 1 unreadable"));
}

TEST_F(Manifests, AreUpdatedByEveryRoute) {
  const Daemon daemon(scratch_, "--root d");
  const std::string server = " --server " + daemon.address();
  for (const std::string& route : {std::string(), server, server + " --on-server"}) {
    const std::string update = "; sleep 0.03; hopsum -r d -o m --update" + route;
    output_of("rm -f m* d/z; echo a >d/a; echo b >d/b" + update);
    EXPECT_EQ(
        all_of("cp -p d/a t; echo A >d/a; touch -r t d/a; mv d/b d/z" + update),
        "damaged: d/a\nnew: d/z\ndropped: d/b\nhopsum: 1 file differs with no sign of an edit, so the manifest keeps "
        "what it listed; restore each from a backup, or take it as it is now with --accept NAME\n"
        "hopsum: 1 trusted and not read, 0 read and unchanged, 0 changed, 1 new, 1 dropped, 1 damaged\n1");
    EXPECT_EQ(run("rm m.*" + update + " --quiet").out, "differs, cause unknown: d/a\n");
    EXPECT_THAT(output_of(":" + update + " --accept d/a --json"), HasSubstr(R"({"name":"d/a","status":"changed"})"));
    EXPECT_EQ(scratch_.read("m"), output_of("hopsum -r d"));
  }
}

TEST_F(Manifests, TrustNothingInMemoryOnTheServer) {
  const Daemon daemon(scratch_, "--root /dev/shm");
  const std::string on_server = " --on-server --server " + daemon.address();
  const Outcome outcome =
      run("d=$(mktemp -dp /dev/shm); trap 'rm -r $d' EXIT; seq 99999 >$d/a; sleep 0.03; for run in 1 2; do hopsum -r "
          "$d -o m --update" +
          on_server + "; done; hopsum $d/a --write-map map --resume" + on_server);
  EXPECT_THAT(outcome.err, HasSubstr("0 trusted and not read, 1 read and unchanged"));
  EXPECT_THAT(outcome.err, HasSubstr("does not show every write"));
}

TEST_F(Manifests, KeepTheEntriesOfAnAbsentMount) {
  for (const std::string mount : {"mount -t tmpfs none d/usb", "mount --bind source d/usb"}) {
    const std::string mounted =
        "rm -f m*; mkdir -p source d/usb; unshare -rm sh -ec '" + mount + "; echo >d/usb/f; hopsum -r d -o m --update'";
    if (run(mounted).status != 0) GTEST_SKIP() << "no mount can be made";
    for (const std::string change : {":", "echo >d/usb/stray", "echo stub >d/usb/f", "rm -r d/usb", ":"}) {
      EXPECT_THAT(all_of(change + "; hopsum -r d -o m --update"),
                  ::testing::AllOf(HasSubstr("kept: d/usb/f"), HasSubstr("give --drop-absent")))
          << mount << "; " << change;
    }
  }
}

TEST_F(Manifests, KeepTheEntriesOfADriveThatAnotherHasReplaced) {
  const auto update_with = [&](const std::string& drive) {
    return all_of("unshare -rm sh -ec 'mount --bind " + drive + " d/usb; hopsum -r d -o m --update'");
  };
  if (run("mkdir d/usb first; unshare -rm mount --bind first d/usb; test $(stat -c %W first) != 0").status != 0)
    GTEST_SKIP() << "no mount can be made, or folders have no birth time";
  output_of("echo 1 | tee first/f >first/g; sleep 0.1; mkdir second; echo 2 | tee second/f >second/h");
  update_with("first");
  for (int run = 0; run < 2; ++run) EXPECT_THAT(update_with("second"), HasSubstr("kept: d/usb/f\nkept: d/usb/g\n"));
  output_of("echo edited >first/f; rm first/g");
  EXPECT_THAT(update_with("first"), HasSubstr("changed: d/usb/f\ndropped: d/usb/g\n"));
}

TEST_F(Manifests, OfSha256AreConvertedOnlyIfAllPassed) {
  scratch_.write("d/large", random_bytes(3 * kMiB));
  const std::string list = "find d -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum";
  EXPECT_EQ(output_of(list + " --tag | hopsum -c | grep -c ': OK'"), "4\n");
  EXPECT_EQ(output_of(list + " >sums; hopsum -a sha256 -c sums -o m --quiet; cat m"), output_of("hopsum -r d"));
  for (const auto& [command, words] : {std::pair{"cat sums; echo junk", "improperly formatted"},
                                       {"cat sums; md5sum d/a", "32 are expected"},
                                       {"hopsum --tag d/a", "tagged KT128"},
                                       {":", "no file was verified"},
                                       {"echo >>d/large; cat sums", "did NOT match"}}) {
    expect_failure(std::string("(") + command + ") >list; hopsum -a sha256 -c list -o new", 1, words);
    EXPECT_EQ(output_of("ls"), "d\nlist\nm\nsums\n");
  }
  expect_failure("hopsum -a sha256 -c sums -o sums --force", 1, "also an input");
  expect_failure("sha256sum d/a | hopsum -a sha256 -c -o d/a --force", 1, "also an input");
}

TEST_F(Manifests, ReachPastPathMax) {
  output_of(
      "mkdir deep; cd deep; for level in {1..50}; do mkdir $(printf %0200d $level); cd 0*; done; "
      "seq 30000 | tee a >b; ln -s a link");
  EXPECT_EQ(
      output_of("hopsum -r deep -o m; hopsum -c m | grep -c OK; hopsum -c m --audit deep; hopsum --tree deep | wc -l"),
      "2\n1\n");
  const Daemon daemon(scratch_, "--root deep");
  EXPECT_EQ(output_of("hopsum -c m --quiet --on-server --server " + daemon.address()), "");
  EXPECT_THAT(output_of("hopsum-dedup find deep"), HasSubstr("1 duplicate in"));
  EXPECT_THAT(output_of("hopsum-dedup index deep --index index; rm -r deep"), HasSubstr("2 hashed"));
}

TEST_F(Manifests, ReportProgressToALogOnlyIfAsked) {
  const std::string slow = "(head -c 3M /dev/zero; until grep -q progress log; do sleep 0.1; done) | hopsum ";
  output_of(": >log; " + slow + "2>unasked & " + slow + "--progress 2>log; wait");
  EXPECT_THAT(scratch_.read("log"), ::testing::StartsWith("hopsum: progress: 3.0 MiB, "));
  EXPECT_EQ(scratch_.read("unasked"), "");
}

}  // namespace
}  // namespace hopsum::test
