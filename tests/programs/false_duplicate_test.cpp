// People delete on the strength of what hopsum-dedup says.
#include <fcntl.h>
#include <sys/mman.h>

#include "helpers/process.h"
#include "input/descriptor.h"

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

TEST_F(Duplicates, AreReadEvenIfAnIndexSaysThatTheyAreEqual) {
  for (const char* name : {"d/a", "d/b", "d/c"}) scratch_.write(name, "same");
  const Descriptor file(open(scratch_.path("d/b").c_str(), O_RDWR | O_CLOEXEC));
  auto* mapped = static_cast<char*>(mmap(nullptr, 4, PROT_WRITE, MAP_SHARED, file.get(), 0));
  mapped[0] = 's';
  let_the_clock_tick();
  output_of("hopsum-dedup index d --index index");
  mapped[0] = 'l';
  EXPECT_EQ(output_of("hopsum-dedup find d --index index --fdupes"), "d/a\nd/c\n\n");
  munmap(mapped, 4);
}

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

TEST_F(Duplicates, FreeOnlyWhatDeletingThemWould) {
  EXPECT_THAT(output_of("mkdir d; truncate -s 64M d/a d/b; hopsum-dedup find d"),
              HasSubstr("(0 bytes) could be freed"));
  EXPECT_THAT(output_of("seq 1000 | tee d/x d/y >d/z; ln d/y other; hopsum-dedup find d"),
              HasSubstr("(3893 bytes) could be freed"));
}

TEST_F(Duplicates, AmongRecordsHaveAKeyAndKeepTheFileGivenFirst) {
  const std::string kept =
      "{\"id\":1,\"text\":null}\n{\"id\":2,\"text\":null}\n{\"id\":3}\n{\"id\":3}\n{\"text\":0}\n{\"text\":-0}\n";
  scratch_.write("dir/x", kept);
  scratch_.write("dir/a", "{\"text\": 0}\n");
  EXPECT_THAT(output_of("hopsum-dedup find --records --field text dir/x dir -o out"),
              HasSubstr("1 repeat among 7 records"));
  EXPECT_EQ(scratch_.read("out"), kept);
  expect_failure("hopsum-dedup find --records --field txet dir", 1, "no record has the field txet");
}

TEST_F(Duplicates, AreNotSoughtInWhatHasNoLines) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(printf '\xfd7zXZ\0\n' >in; hopsum-dedup find --lines)", "it is xz"},
      {"seq 9 | gzip | gzip >in; hopsum-dedup find --lines", "it is compressed twice"},
      {"seq 9 >x; tar czf in x; hopsum-dedup find --lines", "it is tar"},
      {R"(printf 'PAR1\x15\n' >in; hopsum-dedup find --records)", "it is Parquet; use hopsum.deduplicate"},
      {R"(printf '\x28\xb5\x2f\xfd\n' >in; hopsum-dedup find --records)", "its zstd stream is"},
      {R"(printf '\xff\xfea\0\n\0' >in; hopsum-dedup find --lines)", "it is UTF-16"},
      {R"(printf '\x1f\4\x40\4\n\0' >in; hopsum-dedup find --lines)", "it is UTF-16"},
      {"echo '[{},{}]' >in; hopsum-dedup find --records", "one JSON array"},
      {R"(printf '[\n{},\n{}\n]' >in; hopsum-dedup find --records)", "one JSON array"}};
  for (const auto& [command, words] : cases) expect_failure(std::string(command) + " in -o out", 1, words);
  EXPECT_THAT(output_of(R"(printf '[1]\n[ 1]' >in; ls out; hopsum-dedup find --records in)"), HasSubstr("1 repeat"));
}

TEST_F(Duplicates, StayIndexedWhileTheirDriveIsUnplugged) {
  scratch_.write("drive/a", "a");
  let_the_clock_tick();
  expect_failure("hopsum-dedup index drive --index i; mv drive away; mkdir drive; hopsum-dedup index drive --index i",
                 1, "its entries are kept (1)");
  EXPECT_THAT(output_of("hopsum-dedup index drive --index i --drop-absent"), HasSubstr("1 dropped"));

  scratch_.write("top/own", "own");
  const std::string plug =
      "mount -t tmpfs none top/usb; touch top/usb/{a,b}; sleep 0.03; hopsum-dedup index top --index j";
  if (!can_mount("mkdir top/usb; " + plug)) GTEST_SKIP() << "nothing can be mounted";
  expect_failure("touch top/usb/stray; hopsum-dedup index top --index j", 1,
                 "top/usb: its drive seems not to be mounted");
  expect_failure("rm -r top/usb; hopsum-dedup index top --index j", 1, "its entries are kept (2)");
}

TEST_F(Duplicates, AreNotSoughtInADamagedIndex) {
  for (const char* name : {"d/a", "d/b"}) scratch_.write(name, "same");
  output_of("hopsum-dedup index d --index i; LC_ALL=C sed -i 's,/d/a,/d/z,' i");
  for (const char* command : {"find --index i", "find d --index i", "index d --index i"})
    expect_failure(std::string("hopsum-dedup ") + command, 1, "i: it is damaged");
}

}  // namespace
}  // namespace hopsum::test
