// What a walk takes in: links, nothing at all, long paths and leased files.
#include <fcntl.h>

#include <csignal>

#include "helpers/process.h"
#include "input/descriptor.h"

namespace hopsum::test {
namespace {

class Walking : public ProgramTest {
 protected:
  Walking() {
    scratch_.write("blobs/x", "model");
    scratch_.write("snap/sub/own", "own");
    output_of("cd snap; ln -s ../blobs/x model; ln -s sub/own inside; ln -s sub folder; ln -s nowhere dangling");
  }

  const std::string model_ = digest_of("model") + "  snap/model\n", own_ = digest_of("own") + "  snap/sub/own\n";
};

TEST_F(Walking, ReadsALinkToAFileOutsideUnderItsOwnName) {
  EXPECT_EQ(output_of("hopsum -r snap -o m; cat m"), model_ + own_);
  EXPECT_EQ(output_of("hopsum -r -P snap"), own_);
  EXPECT_EQ(output_of("hopsum -c m --audit snap"), "");
  EXPECT_EQ(run("echo rot >>blobs/x; hopsum -c m --audit snap").out, "changed: model\n");
}

TEST_F(Walking, AsksAboutAnyOtherLinkThatLeadsOutside) {
  for (const char* command : {"hopsum --tree snap", "hopsum-dedup find --lines snap -o out"}) {
    expect_failure(command, 1, "snap/model: it is a link to a file outside what is read; give -L");
    EXPECT_EQ(output_of("ls"), "blobs\nsnap\n");
  }
  EXPECT_EQ(output_of("hopsum-dedup find --lines -P snap -o out >/dev/null; cat out"), "own\n");
  output_of("hopsum -r snap -o m; ln -s ../blobs snap/more");
  for (const char* command : {"hopsum -r snap", "hopsum -c m --audit snap", "hopsum -r snap --include 'o*'"})
    expect_failure(command, 1, "snap/more: it is a link to a folder outside");
  EXPECT_EQ(output_of("hopsum -r snap --exclude more/"), model_ + own_);
}

TEST_F(Walking, CountsAFilteredTargetAsOutside) {
  EXPECT_EQ(output_of("hopsum -r snap --include inside"), digest_of("own") + "  snap/inside\n");
  expect_failure("hopsum -r snap --exclude sub", 1, "snap/folder: it is a link to a folder outside");
  for (const std::string filter : {"--include folder/", "--include 'folder/*'", "--exclude 'sub/*'"})
    expect_failure("hopsum -r snap " + filter, 1, "snap/folder: it is a link to a folder outside");
}

TEST_F(Walking, FollowsEveryLinkAsACopyWould) {
  expect_failure("hopsum -rL snap", 1, "snap/dangling: the link cannot be followed");
  output_of("rm snap/dangling; echo dot >snap/folder.txt; cp -rL snap copy");
  EXPECT_EQ(output_of("hopsum --tree -L --no-names snap"), output_of("hopsum --tree --no-names copy"));
  EXPECT_EQ(output_of("hopsum-dedup find --lines -L snap -o out >/dev/null; cat out"), "dot\nown\nmodel\n");
  expect_failure("ln -s .. snap/sub/up; hopsum -rL snap", 1, "snap/sub/up: it is a loop");
  expect_failure("ln -s self snap/self; hopsum --tree -L snap", 1, "snap/self: it is a loop");
}

TEST_F(Walking, FailsWhenNothingWasHashed) {
  expect_failure("mkdir -p drive/empty; hopsum -r snap drive", 1, "drive: nothing was hashed: it has no files");
  expect_failure("hopsum -r drive -o m", 1, "not written");
  expect_failure("hopsum --tree blobs --include '*.jpg'", 1, "leave no file in it; see --include");
  expect_failure("hopsum --files-from /dev/null", 1, "lists no file");
  expect_failure("hopsum-dedup find --lines drive -o out", 1, "no file was found");
  EXPECT_EQ(output_of("ls; hopsum --tree drive; true"), "blobs\ndrive\nsnap\n");
}

TEST_F(Walking, TakesAPatternThatStartsWithTheFolder) {
  for (const char* name : {"d/a", "d/s/b"}) scratch_.write(name, "x");
  for (const std::string pattern : {"d/s", "./d/s/", "$PWD/d/s", "'d/*/b'"})
    EXPECT_EQ(output_of("hopsum -r d --exclude " + pattern + " | cut -c67-"), "d/a\n") << pattern;
  scratch_.write("d/d/s", "x");
  EXPECT_EQ(output_of("hopsum -r d --exclude d/s | cut -c67-"), "d/a\nd/s/b\n");
}

TEST_F(Walking, GoesPastPathMax) {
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

TEST_F(Walking, WaitsForALeaseToBeGivenUp) {
  const Descriptor held(open(scratch_.path("snap/sub/own").c_str(), O_RDWR | O_CLOEXEC));
  std::signal(SIGIO, SIG_IGN);
  if (fcntl(held.get(), F_SETLEASE, F_WRLCK) != 0) GTEST_SKIP() << "no leases here";
  const Daemon daemon(scratch_, "--root .");
  Process walk(scratch_.path(), "hopsum -r snap"),
      served(scratch_.path(), "hopsum -r snap --on-server --server " + daemon.address());
  EXPECT_TRUE(eventually([&] { return fcntl(held.get(), F_GETLEASE) != F_WRLCK; }));
  let_the_clock_tick();
  fcntl(held.get(), F_SETLEASE, F_UNLCK);
  EXPECT_EQ(walk.wait().out, model_ + own_);
  EXPECT_EQ(served.wait().out, model_ + own_);
}

}  // namespace
}  // namespace hopsum::test
