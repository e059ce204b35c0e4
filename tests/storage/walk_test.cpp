// What a walk takes in: links, nothing at all, and leased files.
#include <fcntl.h>

#include <csignal>

#include "helpers/manifest_jobs.h"
#include "input/descriptor.h"

namespace hopsum::test {
namespace {

class Walking : public ManifestJobTest {
 protected:
  Walking() {
    scratch_.write("blobs/x", "model");
    scratch_.write("snap/sub/own", "own");
    output_of("cd snap; ln -s ../blobs/x model; ln -s sub/own inside; ln -s sub folder; ln -s nowhere dangling");
  }

  static Selection including(const std::string& pattern) { return {{{pattern}, {}}}; }
  static Selection excluding(const std::string& pattern) { return {{{}, {pattern}}}; }

  std::string tree_of(const std::string& folder, const Selection& selection = {}) {
    return told_by(hash_trees, {.paths = {folder}, .selection = selection});
  }

  const std::string model_ = line_of("model", "snap/model"), own_ = line_of("own", "snap/sub/own");
};

TEST_F(Walking, GoesInByteOrderAndSaysWhatItSkips) {
  std::string expected;
  for (const char* name : {"d/B", "d/a-b", "d/a.txt", "d/a/x", "d/a0", "d/skip/y.txt"}) {
    scratch_.write(name, name);
    expected += line_of(name, name);
  }
  output_of("cd d; mkfifo fifo; ln -s a link");
  EXPECT_EQ(digests_under("d"), expected);
  EXPECT_EQ(skipped_, "d/fifo\nd/link\n");
  EXPECT_EQ(totals_.files, 6);
  EXPECT_EQ(digests_under("d/", {{{"*.txt", "a/"}, {"skip"}}}),
            line_of("d/a.txt", "d/a.txt") + line_of("d/a/x", "d/a/x"));
  scratch_.write("list", "\uFEFFd/B\r\n\nd/a0");
  EXPECT_EQ(told_by(hash_files, {.paths = {}, .paths_from = "list"}), line_of("d/B", "d/B") + line_of("d/a0", "d/a0"));
}

TEST_F(Walking, GivesATreeOneDigestWhereverItIs) {
  scratch_.write("one/f", "abc");
  const auto sized = [](const std::string& text) {
    return static_cast<char>(text.size()) + std::string(7, '\0') + text;
  };
  const std::string listing = "hopsum tree 1\nf" + sized("f") + sized(std::string(chars_of(hash(bytes_of("abc"))))) +
                              "l" + sized("l") + sized("f");
  output_of("ln -s f one/l; mkdir far; cp -a one far/two");
  for (const std::string folder : {"one", "far/two/"}) EXPECT_EQ(tree_of(folder), line_of(listing, folder));
  output_of("mv one/f one/g");
  EXPECT_NE(tree_of("one"), line_of(listing, "one"));
}

TEST_F(Walking, ReadsALinkToAFileOutsideUnderItsOwnName) {
  write_manifest({"snap"}, "m");
  EXPECT_EQ(scratch_.read("m"), model_ + own_);
  EXPECT_EQ(digests_under("snap", {.links = Links::kNone}), own_);
  EXPECT_EQ(told_by(audit_folder, {"m", "snap"}), "");
  scratch_.write("blobs/x", "rot");
  EXPECT_THAT(told_by(audit_folder, {"m", "snap"}), fails_and_tells("changed: model\n"));
}

TEST_F(Walking, AsksAboutAnyOtherLinkThatLeadsOutside) {
  EXPECT_THAT(tree_of("snap"), fails_and_tells("snap/model: it is a link to a file outside what is read [links]"));
  write_manifest({"snap"}, "m");
  output_of("ln -s ../blobs snap/more");
  for (const std::string& told :
       {digests_under("snap"), told_by(audit_folder, {"m", "snap"}), digests_under("snap", including("o*"))})
    EXPECT_THAT(told, fails_and_tells("snap/more: it is a link to a folder outside"));
  EXPECT_EQ(digests_under("snap", excluding("more/")), model_ + own_);
}

TEST_F(Walking, CountsAFilteredTargetAsOutside) {
  EXPECT_EQ(digests_under("snap", including("inside")), line_of("own", "snap/inside"));
  for (const Selection& selection : {excluding("sub"), including("folder/"), including("folder/*"), excluding("sub/*")})
    EXPECT_THAT(digests_under("snap", selection), fails_and_tells("snap/folder: it is a link to a folder outside"));
}

TEST_F(Walking, FollowsEveryLinkAsACopyWould) {
  const Selection all{.links = Links::kAll};
  EXPECT_THAT(digests_under("snap", all), fails_and_tells("snap/dangling: the link cannot be followed"));
  output_of("rm snap/dangling; echo dot >snap/folder.txt; cp -rL snap copy");
  EXPECT_EQ(tree_of("snap", all), tree_of("copy").substr(0, 66) + "snap\n");
  output_of("ln -s .. snap/sub/up; ln -s self snap/self");
  EXPECT_THAT(digests_under("snap", all), fails_and_tells("snap/sub/up: it is a loop"));
  EXPECT_THAT(tree_of("snap", all), fails_and_tells("snap/self: it is a loop"));
}

TEST_F(Walking, FailsWhenNothingWasHashed) {
  output_of("mkdir -p drive/empty");
  EXPECT_THAT(
      told_by(hash_files, {{"snap", "drive"}, true, {{"m"}}}),
      fails_and_tells("drive: nothing was hashed: it has no files; is its drive mounted?\nnote: m: not written"));
  EXPECT_FALSE(std::filesystem::exists("m"));
  EXPECT_THAT(tree_of("drive"), ::testing::StartsWith("failure: drive: nothing was hashed"));
  EXPECT_THAT(tree_of("blobs", including("*.jpg")), fails_and_tells("leave no file in it [filter]"));
  EXPECT_THAT(told_by(hash_files, {.paths = {}, .paths_from = "/dev/null"}), fails_and_tells("lists no file"));
}

TEST_F(Walking, TakesAPatternThatStartsWithTheFolder) {
  for (const char* name : {"d/a", "d/s/b"}) scratch_.write(name, "x");
  for (const std::string& pattern : std::vector<std::string>{"d/s", "./d/s/", scratch_.path("d/s"), "d/*/b"})
    EXPECT_EQ(digests_under("d", excluding(pattern)), line_of("x", "d/a")) << pattern;
  scratch_.write("d/d/s", "x");
  EXPECT_EQ(digests_under("d", excluding("d/s")), line_of("x", "d/a") + line_of("x", "d/s/b"));
}

TEST_F(Walking, WaitsForALeaseToBeGivenUp) {
  const Descriptor held(open("snap/sub/own", O_RDWR | O_CLOEXEC));
  std::signal(SIGIO, SIG_IGN);
  if (fcntl(held.get(), F_SETLEASE, F_WRLCK) != 0) GTEST_SKIP() << "no leases here";
  const std::jthread holder([&] {
    EXPECT_TRUE(eventually([&] { return fcntl(held.get(), F_GETLEASE) != F_WRLCK; }));
    let_the_clock_tick();
    fcntl(held.get(), F_SETLEASE, F_UNLCK);
  });
  EXPECT_EQ(digests_under("snap"), model_ + own_);
}

}  // namespace
}  // namespace hopsum::test
