#include <csignal>
#include <list>

#include "helpers/process.h"

namespace hopsum::test {
namespace {

using ::testing::EndsWith;

class ScrubCommand : public ProgramTest {
 protected:
  ScrubCommand() {
    for (const char* name : {"d/a", "d/b", "d/c", "d/e"}) scratch_.write(name, name);
    output_of("hopsum -r d -o m");
  }
};

TEST_F(ScrubCommand, EndsWithTheTotalsAndNeverSaysThatAllIsOk) {
  EXPECT_THAT(output_of("hopsum -c m --scrub --share 25% --for 1h30m"),
              ::testing::StartsWith(
                  "d/a: OK\npartial scrub: checked 1 of 4 files (3 B read); 0 failed; 3 never checked; the oldest"));
  EXPECT_THAT(output_of("hopsum -c m --scrub --share 25 --quiet"), Not(HasSubstr("OK")));
  scratch_.write("d/c", "rot");
  const Outcome json = run("hopsum -c m --scrub --share 25 --json");
  EXPECT_EQ(json.status, 1);
  EXPECT_THAT(json.out, HasSubstr(R"({"name":"d/c","status":"failed"})"
                                  "\n"
                                  R"({"scrub":"partial","listed":4,"checked":1,"bytes":3,"failed":1,"never_checked":1,)"
                                  R"("oldest_check_seconds":)"));
  EXPECT_THAT(json.err, EndsWith(" ago\n"));
  EXPECT_EQ(run("hopsum -c m --scrub --status").out, "");
}

TEST_F(ScrubCommand, RefusesWrongUsage) {
  for (const char* time : {"h", "2x", "1h30", "-1", "1..5h", "nan"})
    expect_failure("hopsum -c m --scrub --for=" + std::string(time), 2, "is not a time");
  expect_failure("hopsum -c m --scrub --for 0", 2, "more than 0");
  expect_failure("hopsum -c m --scrub --share ten", 2, "is not a percentage");
  expect_failure("hopsum -c m --scrub --share 101", 2, "at most 100");
  expect_failure("hopsum m --scrub", 2, "needs --check");
  expect_failure("hopsum -c m --for 2h", 2, "does not take --for");
  expect_failure("hopsum -c m m --scrub", 2, "takes one FILE");
  expect_failure("hopsum -c --scrub <m", 2, "--scrub-state");
  expect_failure("hopsum m --rate 200", 2, "at least 64 KiB");
  expect_failure("hopsum -c m --scrub --scrub-state nowhere/state", 1, "cannot keep the scrub's record");
  EXPECT_THAT(output_of("hopsum -c --scrub --scrub-state state <m"), HasSubstr("full scrub"));
}

TEST_F(ScrubCommand, TheRecordSurvivesAKill) {
  output_of("mkfifo pipe; hopsum /dev/null | sed 's,/dev/null,pipe,' >>m");
  Process stuck(scratch_.path(), "exec hopsum -c m --scrub >out");
  ASSERT_TRUE(eventually([&] { return scratch_.read("out").ends_with("d/e: OK\n"); }));
  stuck.signal(SIGKILL);
  stuck.wait();
  EXPECT_THAT(output_of("rm pipe; touch pipe; hopsum -c m --scrub --share 1"),
              ::testing::AllOf(::testing::StartsWith("pipe: OK\npartial"), HasSubstr("0 never checked")));
}

TEST_F(ScrubCommand, ReadsALargeFileInPartsOnEveryRoute) {
  scratch_.write("d/0", random_bytes(kMiB));
  scratch_.overwrite("d/0", 80 * kMiB, random_bytes(kMiB));
  let_the_clock_tick();
  output_of("hopsum -r d -o m --force");
  const Daemon daemon(scratch_, "--root " + scratch_.path("d"));
  for (const char* route : {"", " --on-server"}) {
    const std::string scrub = "hopsum -c m --scrub --rate 64M --share 60 2>&1 --server " + daemon.address() + route;
    EXPECT_THAT(output_of("rm -f m.hopsum-scrub*; " + scrub), HasSubstr("d/0: paused after"));
    EXPECT_THAT(output_of(scrub), ::testing::ContainsRegex("resuming after.*d/0: OK\nd/a: OK\n"));
  }
}

// Without the end of its time, each would take many minutes.
TEST_F(ScrubCommand, TheTimeCutsOffAFileThatCannotBeReadInParts) {
  scratch_.write("d/z", std::string(60 * kMiB, 'z'));
  output_of("md5sum d/a d/z >m");
  const Daemon daemon(scratch_, "--root " + scratch_.path("d"));
  for (const std::string& route : {std::string(), " --on-server --server " + daemon.address()}) {
    EXPECT_THAT(output_of("rm -f m.hopsum-scrub; hopsum -c m --scrub --for 0.3 --rate 64K" + route),
                ::testing::StartsWith("d/a: OK\npartial scrub: checked 1 of 2"));
  }
}

// At the lowest rate these would take many minutes, so each must still be running when an unlimited one has ended.
TEST_F(ScrubCommand, TheRateHoldsBackEveryModeOnEveryRouteAndNoOtherClient) {
  scratch_.write("big/1", std::string(20 * kMiB, '\n'));
  output_of("cp big/1 big/2; hopsum -r big -o big.k12; hopsum big/1 --write-map map");
  const Daemon daemon(scratch_, "--num-threads 1 --root " + scratch_.path("big"));
  const std::string server = " --server " + daemon.address();
  std::list<std::pair<std::string, Process>> slow;
  for (const std::string& route : {std::string(), server, server + " --on-server"}) {
    for (const char* mode : {"hopsum -r big", "hopsum --tree big", "hopsum -c big.k12", "hopsum big/1 --check-map map",
                             "hopsum-dedup find big", "hopsum-dedup estimate big"}) {
      const std::string command = "exec " + std::string(mode) + " --rate 64K" + route;
      slow.emplace_back(std::piecewise_construct, std::tuple(command), std::tuple(scratch_.path(), command));
    }
  }
  const std::string hash_folder = "hopsum -r big --on-server" + server;
  for (const std::string& more : {std::string(), std::string(" --rate 1G"), server + " --rate 1G"})
    EXPECT_EQ(output_of(hash_folder + more), scratch_.read("big.k12"));
  output_of("hopsum-dedup estimate big --on-server" + server);
  for (auto& [command, process] : slow) EXPECT_TRUE(process.is_running()) << command << process.err();
}

}  // namespace
}  // namespace hopsum::test
