// People delete on the strength of what hopsum-dedup says.
#include "helpers/process.h"

namespace hopsum::test {
namespace {

class Duplicates : public ProgramTest {
 protected:
  // In a mount namespace of its own.
  Outcome run_with_mounts(const std::string& script) const {
    return run("unshare -rm bash -e " + scratch_.write("script", script));
  }
  bool can_mount(const std::string& script) const { return run_with_mounts(script).status == 0; }
};

TEST_F(Duplicates, AreNeverOneFileSeenThroughAnOverlay) {
  const std::string mount =
      "mount -t tmpfs none m; cd m; mkdir lower upper work merged; seq 999 >lower/a; "
      "mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work merged; ";
  if (!can_mount("mkdir m; " + mount)) GTEST_SKIP() << "no overlay can be mounted";
  const Outcome alone = run_with_mounts(mount +
                                        "seq 5 >merged/b; hopsum-dedup find --fdupes merged lower upper; hopsum-dedup "
                                        "find --folders --fdupes lower merged --exclude b");
  EXPECT_EQ(alone.out, "");
  EXPECT_THAT(run_with_mounts(mount + "hopsum-dedup find --lines merged lower").out, HasSubstr("0 repeats among 999"));
  EXPECT_THAT(alone.err, HasSubstr("merged/a: left out, since it may be lower/a"));
  EXPECT_EQ(
      run_with_mounts(mount + "sleep 0.03; cp -p merged/a merged/copy; hopsum-dedup find --fdupes merged lower").out,
      "lower/a\nmerged/copy\n\n");
}

TEST_F(Duplicates, StayIndexedWhileTheirDriveIsUnplugged) {
  scratch_.write("top/own", "own");
  const std::string plug =
      "mount -t tmpfs none top/usb; touch top/usb/{a,b}; sleep 0.03; hopsum-dedup index top --index j";
  if (!can_mount("mkdir top/usb; " + plug)) GTEST_SKIP() << "nothing can be mounted";
  expect_failure("touch top/usb/stray; hopsum-dedup index top --index j", 1,
                 "top/usb/: its drive seems not to be mounted");
  expect_failure("rm -r top/usb; hopsum-dedup index top --index j", 1,
                 "3 entries are kept; if the data is gone, give --drop-absent");
  EXPECT_THAT(output_of("hopsum-dedup index top --index j --drop-absent"), HasSubstr("3 dropped"));
}

}  // namespace
}  // namespace hopsum::test
