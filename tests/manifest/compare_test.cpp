#include <condition_variable>

#include "helpers/manifest_jobs.h"
#include "input/file_system.h"

namespace hopsum::test {
namespace {

class CompareCopies : public ManifestJobTest {
 protected:
  CompareCopies() {
    for (const char* name : {"same", "changed", "grown", "gone", "old/moved"})
      scratch_.write("a/" + std::string(name), name);
    output_of("cp -r a b");
  }

  std::string compare(const std::string& earlier = "a", const std::string& later = "b") {
    return told_by(compare_copies, {earlier, later});
  }
};

TEST_F(CompareCopies, FindsTheSameInFoldersAndInManifests) {
  EXPECT_EQ(compare(), "");
  EXPECT_EQ(totals_.count(Status::kUnchanged), 5);
  EXPECT_EQ(totals_.functions, std::vector{kKt128});
  output_of(
      "cd b; printf chanGed >changed; touch -r ../a/changed changed; echo >>grown; rm gone; mv old new; "
      "printf four >fresh");
  write_manifest({"a"}, "a.k12");
  write_manifest({"b"}, "b.k12");
  const std::string forward =
      "changed: changed\nchanged: grown\nmissing: gone\nnew: fresh\nmoved: old/moved -> new/moved\nfailed";
  const std::string back =
      "changed: changed\nchanged: grown\nmissing: fresh\nnew: gone\nmoved: new/moved -> old/moved\nfailed";
  EXPECT_EQ(compare("a", "b/"), forward);
  EXPECT_EQ(compare("a.k12", "b"), "copy: a/ b\n" + forward);
  EXPECT_EQ(compare("a", "b.k12"), "copy: a b/\n" + forward);
  EXPECT_EQ(compare("b", "a"), back);
  EXPECT_EQ(compare("b", "a.k12"), "copy: b a/\n" + back);
  EXPECT_EQ(totals_.judged_by_store + totals_.downloaded, 0);
}

TEST_F(CompareCopies, FindsOneFlippedBitInALargeFileAndReadsOnlyWhatCouldBeEqual) {
  std::string large(3 << 20, 'x');
  scratch_.write("a/large", large);
  large[large.size() - 9] ^= 1;
  scratch_.write("b/large", large);
  output_of("truncate -s 1G a/grown; truncate -s 2G a/only; truncate -s 3G b/other");
  EXPECT_EQ(compare(), "changed: grown\nchanged: large\nmissing: only\nnew: other\nfailed");
  EXPECT_LT(session_.done_bytes(), 7 << 20);
}

TEST_F(CompareCopies, PairsTwinsEmptyFilesAndRespeltNamesAsAnAuditDoes) {
  output_of("cd a; mkdir p q; echo twin >p/t; echo twin >q/t; echo 1 >p/1; echo 2 >q/2; touch p/e lock; cp -r . ../b");
  output_of("cd b; mv p z; mv q k; mv lock fresh");
  for (const char* name : {"a/caf\u00e9", "b/cafe\u0301", "a/\u00e9"}) scratch_.write(name, "tea");
  scratch_.write("b/e\u0301", "tee");
  EXPECT_EQ(compare(),
            "changed: e\u0301\nmissing: lock\nnew: fresh\nmoved: q/2 -> k/2\nmoved: q/t -> k/t\nmoved: p/1 -> z/1\n"
            "moved: p/e -> z/e\nmoved: p/t -> z/t\nfailed");
}

TEST_F(CompareCopies, TakesNoOtherSpellingForAFilesRealName) {
  output_of(R"(cd b; mv same 'same '; mv old/moved 'old\moved')");
  EXPECT_EQ(compare(), "moved: old/moved -> old\\moved\nmoved: same -> same \nfailed");
}

TEST_F(CompareCopies, ComparesLinksByTheirTargetsUnlessTheOtherSideHasFilesThere) {
  output_of("ln -s same a/link; ln -s old a/via; cp -a a/link a/via b");
  EXPECT_EQ(compare(), "");
  output_of("ln -sfn gone b/link; rm b/via; mkfifo b/fifo");
  EXPECT_EQ(compare(), "changed: link\nmissing: via\nfailed");
  EXPECT_EQ(skipped_, "b/fifo\n");
  output_of("cp -rL a followed");
  EXPECT_EQ(compare("a", "followed"), "");
  EXPECT_EQ(told_by(compare_copies, {.earlier = "a", .later = "followed", .selection = {.links = Links::kNone}}),
            "changed: link\nmissing: via\nnew: via/moved\nfailed");
  output_of("printf SAME >followed/link");
  EXPECT_EQ(compare("followed", "a"), "changed: link\nfailed");
}

TEST_F(CompareCopies, CallsNothingMissingThatCannotBeSeen) {
  output_of("mv b/old outside; ln -s ../outside b/old");
  EXPECT_THAT(compare(), ::testing::MatchesRegex("failure: b/old: [^\n]*\nunreadable: old/moved\nfailed"));
  EXPECT_THAT(compare("b", "a"), ::testing::MatchesRegex("failure: b/old: [^\n]*\nunreadable: old/moved\nfailed"));
  EXPECT_EQ(told_by(compare_copies, {.earlier = "a", .later = "b", .selection = {.links = Links::kAll}}), "");
}

TEST_F(CompareCopies, PassesNoEmptyFolderAndSaysIfBothSidesAreOne) {
  output_of("mkdir empty other; ln -s a alias");
  EXPECT_THAT(compare("empty", "other"), fails_and_tells("is its drive mounted?"));
  EXPECT_THAT(compare("a", "absent"), fails_and_tells("absent: No such file"));
  EXPECT_EQ(compare("a", "alias"), "note: a and alias are one and the same folder\n");
}

TEST_F(CompareCopies, AppliesPatternsAndTheFunctionToBothSides) {
  output_of("echo >>a/old/moved; echo >b/old/more; echo >b/x.tmp");
  CompareRequest request{.earlier = "a", .later = "b", .function = {.algorithm = kMd5}};
  request.selection.filter.excludes = {"a/old", "*.tmp"};
  EXPECT_EQ(told_by(compare_copies, request), "");
  EXPECT_EQ(totals_.weakly_proved, 4);
}

// Lets a file named "meet" be opened only once another is being opened too.
class MeetingFiles : public FileSystem {
  Descriptor open_once(const std::string& path, int flags) const override {
    if (path.ends_with("/meet")) {
      std::unique_lock lock(mutex_);
      ++arrived_;
      has_arrived_.notify_all();
      EXPECT_TRUE(has_arrived_.wait_for(lock, std::chrono::seconds(30), [&] { return arrived_ > 1; }));
    }
    return FileSystem::open_once(path, flags);
  }

  mutable std::mutex mutex_;
  mutable std::condition_variable has_arrived_;
  mutable int arrived_ = 0;
};

TEST_F(CompareCopies, ReadsBothSidesAtTheSameTime) {
  for (const char* name : {"c/meet", "d/meet"}) scratch_.write(name, "met");
  Session session({.files = std::make_shared<MeetingFiles>()});
  Transcript transcript;
  EXPECT_EQ(compare_copies(session, {"c", "d"}, transcript).count(Status::kUnchanged), 1);
}

}  // namespace
}  // namespace hopsum::test
