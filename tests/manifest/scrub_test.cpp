#include "hopsum/scrub.h"

#include <set>

#include "helpers/manifest_jobs.h"
#include "support/records.h"
#include "support/work_file.h"

namespace hopsum::test {
namespace {

using namespace std::chrono_literals;
using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::StartsWith;

// Time passes only with the job: each verdict takes a second, and so may each look at the clock.
class Scrub : public ManifestJobTest {
 protected:
  struct Timed : Transcript {
    explicit Timed(Scrub& test) : test(test) {}
    void on_finding(const Finding& finding) override {
      Transcript::on_finding(finding);
      ++test.seconds_;
      test.checked_ += (test.checked_.empty() ? "" : " ") + finding.name;
      if (test.after_verdict_) test.after_verdict_();
    }
    Scrub& test;
  };

  // The files a, b, c and so on, all of one size.
  void make_files(int count) {
    for (int index = 0; index < count; ++index) {
      names_.emplace_back(1, static_cast<char>('a' + index));
      scratch_.write(names_.back(), names_.back() + " is sound");
    }
    write_manifest(names_, "m");
  }

  // It is large enough to be read in parts, and mostly holes.
  void make_image(const std::string& name) {
    scratch_.write(name, "");
    for (uint64_t offset = 0; offset <= 96 * kMiB; offset += 8 * kMiB)
      scratch_.overwrite(name, offset, random_bytes(20 * kKiB, offset));
    let_the_clock_tick();
  }

  // One night's run.
  std::string scrub(ScrubRequest request = {}) {
    if (request.manifest.empty()) request.manifest = "m";
    date_ += 24h;
    request.clock = {[this] { return std::chrono::steady_clock::time_point(1s * (seconds_ += seconds_for_a_look_)); },
                     [this] { return date_; }};
    checked_.clear();
    Timed transcript(*this);
    try {
      sums_ = scrub_manifest(session_, request, transcript);
    } catch (const Error& error) {
      sums_ = {};
      sums_.ok = false;
      transcript.add("error: ", error.what(), error.remedy());
    }
    return transcript.text + (sums_.ok ? "" : "failed");
  }

  std::string checked_by(const ScrubRequest& request) {
    scrub(request);
    return checked_;
  }

  static ScrubRequest lasting(int seconds) { return {.manifest = "", .time = 1s * seconds}; }
  static ScrubRequest share(double percent) { return {.manifest = "", .share_percent = percent}; }

  std::vector<std::string> names_;
  std::atomic<int64_t> seconds_ = 0;
  int seconds_for_a_look_ = 0;
  std::chrono::system_clock::time_point date_{24h * 20'000};
  std::function<void()> after_verdict_;
  std::string checked_;
  ScrubTotals sums_;
};

TEST_F(Scrub, ChecksTheOldestFirstAndSaysWhatIsLeft) {
  make_files(5);
  EXPECT_EQ(scrub(lasting(2)), "unchanged: a\nunchanged: b\n");
  EXPECT_EQ(
      sums_.summary(),
      "partial scrub: checked 2 of 5 files (20 B read); 0 failed; 3 never checked; the oldest check was 0 seconds ago");
  EXPECT_EQ(checked_by(lasting(2)), "c d");
  EXPECT_EQ(checked_by(share(40)), "e a");
  EXPECT_EQ(sums_.never_checked, 0);
  EXPECT_EQ(sums_.oldest_age, 48h);
  EXPECT_FALSE(sums_.is_complete);
  EXPECT_EQ(checked_by({}), "b c d a e");
  EXPECT_THAT(sums_.summary(), StartsWith("full scrub: checked 5 of 5 files"));
}

TEST_F(Scrub, RepeatedShortRunsCoverEveryFileAndFindPlantedRot) {
  std::mt19937_64 random(27);
  for (int file = 0; file < 200; ++file)
    scratch_.write(names_.emplace_back("d/" + std::to_string(file)),
                   random_bytes(1 + random() % (size_t{2} << file % 17), file));
  write_manifest({"d"}, "m");
  std::set<std::string> rotten;
  for (const ScrubRequest& request : {share(10), lasting(20)}) {
    for (int count = 0; count < 4; ++count) {
      const std::string& name = names_[random() % names_.size()];
      const std::string content = scratch_.read(name);
      const size_t offset = random() % content.size();
      if (rotten.insert(name).second) scratch_.overwrite(name, offset, Bytes(1, content[offset] ^ 4));
    }
    std::map<std::string, bool> has_passed;
    // The files that have failed may take half of each run.
    for (int night = 0; night < 20; ++night) {
      std::istringstream lines(scrub(request));
      EXPECT_LT(sums_.checked, 100);
      for (std::string verdict, name; lines >> verdict >> name;) {
        if (verdict.ends_with("changed:")) has_passed[name] = verdict == "unchanged:";
      }
    }
    ASSERT_EQ(has_passed.size(), names_.size());
    for (const auto& [name, passed] : has_passed) EXPECT_NE(passed, rotten.contains(name)) << name;
    EXPECT_EQ(sums_.failed, rotten.size());
  }
}

TEST_F(Scrub, AShareIsOfTheBytes) {
  make_files(4);
  scratch_.write("a", random_bytes(kMiB));
  write_manifest(names_, "m");
  EXPECT_EQ(checked_by(share(50)), "a");
  EXPECT_EQ(checked_by(share(50)), "b c d a");
  EXPECT_EQ(checked_by(share(0.001)), "a");
  EXPECT_EQ(checked_by(share(100)), "b c d a");
}

TEST_F(Scrub, AFailedFileIsCheckedInEveryRunUntilItPasses) {
  make_files(8);
  scratch_.write("b", "b is ROTTEN");
  EXPECT_EQ(scrub(lasting(2)), "unchanged: a\nchanged: b\nfailed");
  EXPECT_EQ(scrub(lasting(3)), "changed: b\nunchanged: c\nunchanged: d\nfailed");
  scratch_.write("b", "b is sound");
  EXPECT_EQ(scrub(lasting(2)), "unchanged: b\nunchanged: e\n");
  EXPECT_EQ(checked_by(lasting(2)), "f g");
}

TEST_F(Scrub, FailedFilesTakeTurnsInHalfOfTheRunAndStillCount) {
  make_files(12);
  for (const char* name : {"a", "b", "c"}) scratch_.write(name, "is ROTTEN!");
  EXPECT_EQ(checked_by(lasting(3)), "a b c");
  EXPECT_THAT(scrub(lasting(4)), EndsWith("failure: c: it failed in an earlier run, and has not passed since\nfailed"));
  EXPECT_EQ(checked_, "a b d e");
  EXPECT_EQ(sums_.failed, 3);
  EXPECT_EQ(checked_by(lasting(4)), "c a f g");
  EXPECT_EQ(checked_by(share(100.0 / 3 - 0.01)), "b a h i");
}

TEST_F(Scrub, TheRecordSurvivesAnUpdateButNotAChangedDigest) {
  for (const char* name : {"d/a", "d/b", "d/c", "d/e"}) scratch_.write(name, name);
  const auto update = [&] {
    told_by(update_manifest, {.paths = {"d"}, .manifest = {"d/m"}});
    ASSERT_TRUE(totals_.ok);
  };
  const ScrubRequest one{.manifest = "d/m", .time = 1s};
  update();
  scrub({"d/m"});
  EXPECT_EQ(checked_by(one), "d/a");
  scratch_.write("d/e", "edited");
  update();
  EXPECT_EQ(checked_by(one), "d/e");
  EXPECT_EQ(sums_.listed, 4);
  EXPECT_EQ(checked_by(one), "d/b");
  // The old digest's pass was of another copy of those bytes.
  scratch_.write("d/e", "d/e");
  update();
  EXPECT_EQ(checked_by(one), "d/e");
}

TEST_F(Scrub, AWrongClockChangesNoOrderAndGivesNoFalseAge) {
  make_files(3);
  date_ += 24h * 1000;
  EXPECT_EQ(checked_by(lasting(1)), "a");
  date_ -= 24h * 1000;
  EXPECT_THAT(scrub(lasting(2)),
              EndsWith("c\nnote: some checks have dates in the future, so a clock is or was wrong\n"));
  EXPECT_EQ(sums_.oldest_age, std::nullopt);
  EXPECT_THAT(sums_.summary(), EndsWith("has a date in the future"));
  EXPECT_EQ(scrub(lasting(1)), "unchanged: a\n");
  EXPECT_EQ(sums_.oldest_age, 24h);
}

TEST_F(Scrub, ALargeFileIsReadOverSeveralRuns) {
  make_image("image");
  for (const bool is_timed : {false, true}) {
    write_manifest({"image"}, "m");
    seconds_for_a_look_ = is_timed ? 1 : 0;
    const ScrubRequest request = is_timed ? lasting(12) : share(30);
    const auto begun = date_ + 24h;
    EXPECT_THAT(scrub(request), StartsWith("note: image: paused after"));
    EXPECT_EQ(sums_.checked, 0);
    uint64_t bytes = sums_.bytes;
    for (int night = 0; night < 30 && sums_.checked == 0; ++night, bytes += sums_.bytes)
      EXPECT_THAT(scrub(request), StartsWith("note: image: resuming after"));
    EXPECT_EQ(sums_.count(Status::kUnchanged), 1);
    EXPECT_EQ(bytes, std::filesystem::file_size("image"));
    EXPECT_FALSE(sums_.is_complete);
    EXPECT_EQ(sums_.oldest_age, date_ - begun);  // of its first part
    EXPECT_EQ(output_of("ls"), "image\nm\nm.hopsum-scrub\n");
  }
}

TEST_F(Scrub, RotInAnEarlierPartIsFoundAndALargeFailureHoldsUpNothing) {
  make_files(2);
  make_image("image");
  write_manifest({"image", "a", "b"}, "m");
  const std::string start = output_of("head -c 10000 image");
  scratch_.overwrite("image", 9000, bytes_of("rot"));
  let_the_clock_tick();
  EXPECT_EQ(checked_by(share(60)), "");
  EXPECT_THAT(scrub(share(60)), HasSubstr("changed: image\nunchanged: a\nunchanged: b\n"));
  EXPECT_THAT(scrub(share(20)),
              ContainsRegex("paused after .*unchanged: a\nunchanged: b\n.*failure: image: it failed in an earlier"));
  scratch_.overwrite("image", 0, bytes_of(start));
  let_the_clock_tick();
  EXPECT_THAT(scrub(share(60)), HasSubstr("image: starting over: it has changed"));
  EXPECT_THAT(scrub(share(60)), HasSubstr("unchanged: image"));
  EXPECT_TRUE(sums_.ok);
}

TEST_F(Scrub, ALargeFileThatCannotBeResumedIsStillFinished) {
  make_image("image");
  write_manifest({"image"}, "m");
  const auto after = [&](const std::string& change) {
    output_of(change);
    let_the_clock_tick();
    return scrub(share(10));
  };
  EXPECT_THAT(after("true"), HasSubstr("paused"));
  EXPECT_THAT(after("printf rot | dd of=m.hopsum-scrub.next.hopsum-leaves bs=1 seek=20 conv=notrunc"),
              ContainsRegex("starting over: .*damaged\n.*paused"));
  EXPECT_THAT(after("touch image"), ContainsRegex("starting over.*paused"));
  EXPECT_THAT(after("touch image"), EndsWith("unchanged: image\n"));
}

TEST_F(Scrub, AFileWithNoTreeThatWasCutOffGoesFirstAndIsFinished) {
  make_files(3);
  make_image("image");
  output_of("md5sum a image >m");
  EXPECT_EQ(checked_by(lasting(1)), "a");
  seconds_for_a_look_ = 10;
  EXPECT_THAT(scrub(lasting(1)),
              EndsWith("image: its function cannot be computed in parts, so the run went past its time\n"));
  EXPECT_EQ(checked_, "image");

  seconds_for_a_look_ = 0;
  output_of("md5sum a b c >m; rm m.hopsum-scrub");
  EXPECT_EQ(checked_by(lasting(2)), "a b");
  output_of("touch new; md5sum new a b c >m");
  EXPECT_EQ(checked_by(lasting(1)), "c");
}

TEST_F(Scrub, ADriveThatIsNotMountedFailsTheRunAndLosesNothing) {
  for (char name = 'a'; name <= 'h'; ++name) scratch_.write("d/" + std::string(1, name), "sound");
  make_image("d/y");
  make_image("d/z");
  write_manifest({"d"}, "m");
  scratch_.write("d/h", "rot");
  EXPECT_THAT(scrub(share(20)), HasSubstr("d/y: paused"));
  output_of("mv d away; mkdir d");
  EXPECT_THAT(scrub(lasting(100)), fails_and_tells("is their drive mounted"));
  EXPECT_EQ(sums_.failed, 10);
  output_of("rmdir d; mv away d");
  scrub(lasting(2));
  EXPECT_EQ(sums_.failed, 1);  // which is the damaged one
  EXPECT_THAT(scrub(), Not(HasSubstr("starting over")));
  EXPECT_EQ(sums_.failed, 1);
}

TEST_F(Scrub, OnlyOneRunsAtATime) {
  make_files(2);
  for (int night = 0; night < 2; ++night) {
    after_verdict_ = [&] {
      Session other;
      Transcript ignored;
      EXPECT_THAT([&] { scrub_manifest(other, {"m"}, ignored); }, fails_with("another scrub is using it"));
    };
    EXPECT_EQ(scrub(), "unchanged: a\nunchanged: b\n");
  }
}

TEST_F(Scrub, ACancelledRunKeepsWhatItChecked) {
  make_files(3);
  after_verdict_ = [] { throw Error(ErrorKind::kUnavailable, "stop"); };
  EXPECT_EQ(scrub(), "unchanged: a\nerror: stop\nfailed");
  after_verdict_ = nullptr;
  EXPECT_EQ(checked_by(lasting(1)), "b");
}

TEST_F(Scrub, NoDamageToTheRecordMakesAFileSeemChecked) {
  make_files(3);
  scrub(lasting(1));
  const std::string sound = scratch_.read("m.hopsum-scrub");
  for (size_t at = 0; at < sound.size(); at += 41) {
    for (const std::string& damaged :
         {sound.substr(0, at), std::string(sound).replace(at, 1, 1, static_cast<char>(~sound[at]))}) {
      std::filesystem::remove(checked_work_path("m", kScrubWork));
      scratch_.write("m.hopsum-scrub", damaged);
      scrub(lasting(1));
      EXPECT_TRUE(sums_.ok) << at;
      EXPECT_EQ(sums_.never_checked, checked_ == "a" ? 2 : 1) << at;
      EXPECT_THAT(scrub(), Not(HasSubstr("note"))) << at;
    }
  }
  scratch_.write("state", sound + "torn");
  EXPECT_THAT(scrub({.manifest = "m", .state = "state", .time = 1s}), EndsWith("checked again early\nunchanged: b\n"));
}

TEST_F(Scrub, ReadsARecordThatIsMadeAsTheManualSays) {
  make_files(3);
  const auto mark = [&](const std::string& name, uint32_t passed_run, uint8_t outcome) {
    const std::string text = scratch_.path(name) + '\0' + std::string(chars_of(hash(bytes_of(name + " is sound"))));
    const int64_t date = (date_ - 24h * 9).time_since_epoch() / 1s;
    Packer fields;
    fields.raw(hash(bytes_of(text), {kKt128, 16})).number<uint64_t>(10).number(date);
    return fields.number(passed_run).number<uint32_t>(7).number(outcome).bytes;
  };
  {
    WorkFile file("m", kScrubWork);
    file.keep();
    RecordWriter records(file.descriptor(), 0, "hopsum scrub 1\n");
    records.append(2, Packer().raw(mark("a", 7, 0)).raw(mark("b", 6, 0)).raw(mark("c", 1, 1)).bytes);
    records.flush();
  }
  EXPECT_EQ(checked_by(lasting(2)), "c b");
  EXPECT_EQ(sums_.oldest_age, 24h * 10);
}

TEST_F(Scrub, TheRecordStaysSmall) {
  for (int file = 0; file < 300; ++file) scratch_.write("d/" + std::to_string(file), "");
  write_manifest({"d"}, "m");
  for (int night = 0; night < 15; ++night) scrub();
  EXPECT_LT(std::filesystem::file_size("m.hopsum-scrub"), 128 * kKiB);
}

TEST_F(Scrub, NoOtherFileIsTakenForTheRecord) {
  make_files(2);
  output_of("mkfifo fifo; mkdir folder; ln -s a link; touch empty; printf 'hopsum scrub 2\\n' >newer");
  write_manifest({"a", "b", "empty"}, "m");
  const std::string before = output_of("ls; cat a m empty newer");
  for (const char* state : {"m", "a", "link", "newer", "empty"})
    EXPECT_THAT(scrub({"m", state}), EndsWith("never written over [scrub_state]\nfailed")) << state;
  for (const char* state : {"fifo", "folder", "/dev/null", "nowhere/state", "a/state"})
    EXPECT_THAT(scrub({"m", state}), StartsWith("error: cannot keep the scrub's record")) << state;
  EXPECT_THAT(scrub({"absent", "state"}), fails_and_tells("absent: No such file"));
  EXPECT_EQ(output_of("ls; cat a m empty newer"), before);

  scratch_.write("m.hopsum-scrub", "mine");
  EXPECT_EQ(checked_by(lasting(1)), "a");
  EXPECT_EQ(checked_by(lasting(1)), "b");
  EXPECT_EQ(scratch_.read("m.hopsum-scrub"), "mine");
}

TEST_F(Scrub, ItFailsIfItsRecordIsGoneAtTheEnd) {
  make_files(1);
  after_verdict_ = [] { std::filesystem::remove("m.hopsum-scrub"); };
  EXPECT_THAT(scrub(), fails_and_tells("it was removed during the run"));
}

TEST_F(Scrub, AListedRecordIsLeftOut) {
  make_files(1);
  scratch_.write("state", "");
  scrub({"m", "state"});
  write_manifest({"a", "state"}, "m");
  EXPECT_EQ(scrub({"m", "state"}), "note: state: it is the scrub's own record, so it is not checked\nunchanged: a\n");
}

TEST_F(Scrub, OneCopysRecordSaysNothingOfAnother) {
  make_files(2);
  scrub();
  output_of("mkdir copy; cp a b m m.hopsum-scrub copy");
  std::filesystem::current_path("copy");
  EXPECT_THAT(scrub({"../m"}), fails_and_tells("it is for " + scratch_.path("m")));
  EXPECT_THAT(scrub(lasting(1)), HasSubstr("starts afresh"));
  EXPECT_EQ(sums_.never_checked, 1);
}

TEST_F(Scrub, FindsAndRemembersTheFunctionOfAnyList) {
  make_files(3);
  output_of("sha256sum a b c >m");
  scratch_.write("a", "rot");
  EXPECT_EQ(scrub(lasting(2)), "changed: a\nunchanged: b\nfailed");
  EXPECT_EQ(scrub(lasting(2)), "changed: a\nunchanged: c\nfailed");
  EXPECT_EQ(sums_.functions, std::vector{kSha256});
  write_manifest({"b", "c"}, "m");
  EXPECT_THAT(scrub(), EndsWith("afresh\nunchanged: b\nunchanged: c\n"));

  output_of(
      "mkdir -p bag/data; cp b c bag/data; cd bag; md5sum data/* >manifest-md5.txt; "
      "printf 'BagIt-Version: 1.0\\nTag-File-Character-Encoding: UTF-8\\n' >bagit.txt");
  EXPECT_EQ(scrub({.manifest = "bag/", .time = 1s}), "unchanged: bag/data/b\n");
  EXPECT_EQ(scrub({.manifest = "bag", .time = 1s}), "unchanged: bag/data/c\n");
}

TEST_F(Scrub, TakesListsAsPeopleSaveThem) {
  make_files(2);
  const std::string a = line_of("a is sound", "a");
  scratch_.write("m",
                 "\xEF\xBB\xBF" + a + "\r\n" + a + line_of("b is sound", "b \r") + "nonsense\n" + line_of("", "-"));
  EXPECT_THAT(scrub(), ContainsRegex("line 5.*line 6: it names standard input.*\nunchanged: a\nunchanged: b\nfailed"));
  EXPECT_EQ(sums_.listed, 2);
  scratch_.write("m", a + line_of("a is sound", "a "));
  EXPECT_THAT(scrub(), fails_and_tells("missing: a : No such file"));
  EXPECT_EQ(sums_.failed, 1);
  scratch_.write("m", "");
  EXPECT_THAT(scrub(), fails_and_tells("no file was verified"));
}

TEST_F(Scrub, ReadsTheDiskAndNotThePageCache) {
  scratch_.write("small", random_bytes(100));
  scratch_.write("large", random_bytes(kMiB));
  if (run("sync small large; dd if=large of=/dev/null bs=1M iflag=direct").status != 0) GTEST_SKIP();
  write_manifest({"small", "large"}, "m");
  for (const char* name : {"small", "large"}) evict(name);
  if (cached_pages("large") > 0) GTEST_SKIP();
  EXPECT_EQ(scrub(), "unchanged: small\nunchanged: large\n");
  EXPECT_EQ(cached_pages("small") + cached_pages("large"), 0);
}

TEST_F(Scrub, ReadsAFileSystemThatHasNoDirectIo) {
  scratch_.write("m", output_of("sha256sum /proc/version"));
  EXPECT_EQ(scrub(), "unchanged: /proc/version\n");
}

}  // namespace
}  // namespace hopsum::test
