// hopsum-dedup on a corpus as it is shipped, against other data, and getting space back.
#include "helpers/process.h"

namespace hopsum::test {
namespace {

class Corpus : public ProgramTest {
 protected:
  // Three shards of several blocks each, whose texts overlap.
  void write_shards() const {
    output_of(R"(mkdir -p in/sub; rows() { seq $@ | sed 's/.*/{"m":{"t":"&"},"x":NaN}/'; }
                 rows 30000 | gzip >in/0.gz; rows 20001 50000 | zstd >in/1.zst; (rows 60000 -2 1; rows 9) >in/sub/2
                 (zcat in/0.gz; zstd -dc in/1.zst; cat in/sub/2) | awk '!seen[$0]++' >expected)");
  }

  // In a mount namespace of its own. Nothing if `mount` fails.
  std::optional<Outcome> run_on(const std::string& mount, const std::string& script) const {
    const Outcome outcome = run(std::string("unshare ") + (geteuid() == 0 ? "-m" : "-rm") + " bash " +
                                scratch_.write("script", "mkdir m; (" + mount + ") >&2 || exit 77; " + script));
    return outcome.status == 77 || !std::filesystem::exists(scratch_.path("m")) ? std::nullopt : std::optional(outcome);
  }

  void expect_reclaims_on(const std::string& make) const {
    const auto outcome = run_on("truncate -s 320M image && " + make + " image && mount -o loop image m", R"sh(set -e
        cd m; seq 3000000 >a; cp --reflink=never a b; cp --reflink=never a c; cp --reflink=always a d; cp --reflink=always c f
        seq 9999 >e
        chmod 400 b; sync -f .; state() { stat -c '%n %i %a %h %y' *; cksum *; }; before=$(state)
        used() { sync -f .; df --output=used -BM . | tr -dc 0-9; }; full=$(used)
        hopsum-dedup reclaim --dry-run . | tail -1; hopsum-dedup reclaim .; hopsum-dedup reclaim .
        [[ $before == $(state) ]]; ((full - $(used) >= 40)))sh");
    if (!outcome) GTEST_SKIP() << "no image can be made with " << make << " and mounted";
    EXPECT_EQ(outcome->status, 0) << outcome->err;
    EXPECT_EQ(
        outcome->out,
        "43.7 MiB (45777792 bytes) in 3 files would be shared\n"
        "./b: shares 21.8 MiB with ./a\n./c: shares 21.8 MiB with ./a\n./f: shares what is counted above with ./a\n"
        "43.7 MiB (45777792 bytes) in 3 files newly shared\n0 B (0 bytes) in 0 files newly shared\n");
  }
};

TEST_F(Corpus, GoesFromShardsToShardsWhateverTheThreads) {
  write_shards();
  for (const std::string threads : {"1", "7"}) {
    const std::string find = "hopsum-dedup find --records --field m.t --num-threads " + threads;
    EXPECT_THAT(output_of("rm -rf out*; " + find + " in/ --output-dir out/new -q"),
                HasSubstr("35009 repeats among 90009"));
    output_of("cd out/new; (gzip -dc 0.gz; zstd -dc 1.zst; cat sub/2) | cmp - ../../expected");
    EXPECT_EQ(output_of("find out -type f | sort | xargs"), "out/new/0.gz out/new/1.zst out/new/sub/2\n");
    output_of("cat in/1.zst | " + find + " in/0.gz - in/sub -o out.gz && gzip -dc out.gz | cmp - expected");
  }
  EXPECT_THAT(output_of("cat in/0.gz in/0.gz | hopsum-dedup find --lines -q -"), HasSubstr("30000 repeats"));
}

TEST_F(Corpus, IsNotTakenForFinishedAfterAKillAmongItsRenames) {
  const std::optional<std::string> library = plain_renames_library();
  if (!library) GTEST_SKIP() << "its library cannot be preloaded";
  const std::string find = "hopsum-dedup find --lines -q in --output-dir out";
  output_of("mkdir in; for name in a b last; do echo $name >in/$name; done");
  run("DIE_AT_RENAME_TO=out/last LD_PRELOAD=" + *library + " " + find);
  ASSERT_EQ(output_of("cat out/a out/b; ! [ -e out/last ]"), "a\nb\n");
  expect_failure("hopsum-dedup find --lines out", 1, "did not finish");
  expect_failure("echo mine >out/b; " + find, 1, "out/b: it exists");
  EXPECT_EQ(output_of("rm out/b; " + find + " >/dev/null; ls -A out"), "a\nb\nlast\n");
}

TEST_F(Corpus, LeavesNothingOnAFullDisk) {
  write_shards();
  const auto outcome = run_on("mount -t tmpfs -o size=64K none m", R"(
      seq 400000 | hopsum-dedup find --lines - --memory 64M --temp-dir m
      hopsum-dedup find --lines in --output-dir m/out; ls -A m)");
  if (!outcome) GTEST_SKIP() << "nothing can be mounted";
  EXPECT_EQ(outcome->out, "");
  EXPECT_THAT(outcome->err,
              ::testing::ContainsRegex("a temporary file in m: cannot write: No space left.*\n.*m/out/.*No space"));
}

TEST_F(Corpus, CountsAndListsWhatItDrops) {
  scratch_.write("in", "{\"t\":\"1\"}\n{\"t\":1}\n{oops\n\n{}\n{\"t\":\"\\u0031\"}\n{\"t\":\"old\"}\n");
  scratch_.write("test", "{\"t\":\"old\"}\n{\"t\":\"old\"}\n");
  const std::string find = "hopsum-dedup find --records --field t in --against test --json --bad-rows ";
  expect_failure(find + "fail", 1, "in: line 3: it is not JSON");
  EXPECT_THAT(output_of(find + "drop -o out --removed r"),
              ::testing::AllOf(HasSubstr(digest_of("1")), HasSubstr(digest_of("old"))));
  EXPECT_EQ(scratch_.read("out"), "{\"t\":\"1\"}\n{\"t\":1}\n\n{}\n");
  EXPECT_EQ(scratch_.read("r"), R"({"path":"in","line":3,"kept":null}
{"path":"in","line":6,"kept":{"path":"in","line":1}}
{"path":"in","line":7,"kept":{"path":"test","line":1}}
)");
  EXPECT_EQ(output_of(find + "keep -q -o kept; grep oops kept"),
            R"({"records":5,"repeats":2,"known":1,"bytes":27,"keyless":1,"bad_rows":1,"absent_fields":[]})"
            "\n{oops\n");
}

TEST_F(Corpus, ReportsNearDuplicatesAndOverlap) {
  scratch_.write("in", "a b c d e f g h i\nA b c d e f g h\nx 1 2 3 4 5 6 7 8 y\n");
  scratch_.write("test", "{\"q\":\"1 2 3 4 5 6 7 8\"}\n{\"q\":\"short\"}\n");
  const std::string find =
      "hopsum-dedup find --lines - --near 0.8 --overlap 13 --against test --against-field q --json";
  EXPECT_EQ(output_of("cat in | " + find),
            R"({"size":19,"lines":[{"path":"test","line":1,"field":"q"},{"path":"-","line":3,"overlap":true}]}
{"size":15,"lines":[{"path":"-","line":1},{"path":"-","line":2,"similarity":0.8}]}
)");
  EXPECT_THAT(output_of("cat in | " + find + " -q"),
              HasSubstr(R"("textless":0,"near":1,"crowded":0,"overlapping":1,)"
                        R"("test_files":[{"path":"test","records":2,"found":1,"too_short":1}]})"));
  expect_failure("hopsum-dedup find --lines in --near 80", 2, "from 0.5 to 1");
  expect_failure("hopsum-dedup find --lines in --near ''", 2, "--near");
  expect_failure("hopsum-dedup find --lines in --shingle 3", 2, "requires --near");
  expect_failure("hopsum-dedup find --lines in --overlap 13", 2, "requires --against");
  expect_failure("hopsum-dedup find in --near 0.8", 2, "does not take --near");
  expect_failure("hopsum-dedup find --lines in --keep-lowest x", 2, "does not take --keep-lowest");
}

TEST_F(Corpus, LeavesNothingWhenCandidatesFillTheDisk) {
  const auto outcome = run_on("mount -t tmpfs -o size=64K none m", R"(
      yes $(seq 500) | head -4000 >in; hopsum-dedup find --lines in --near 0.8 --memory 64M --temp-dir m -o m/out; ls -A m)");
  if (!outcome) GTEST_SKIP() << "nothing can be mounted";
  EXPECT_EQ(outcome->out, "");
  EXPECT_THAT(outcome->err, HasSubstr("a temporary file in m: cannot write: No space left"));
}

TEST_F(Corpus, ShardsAndListsAreNoMoreOpenThanTheirInputs) {
  EXPECT_EQ(
      output_of(
          "umask 022; mkdir -p in/closed; seq 3 | tee in/a in/b >in/closed/c; chmod 600 in/b; chmod 700 in/closed; "
          "hopsum-dedup find --lines in --output-dir out --removed r --save-digests s >/dev/null; "
          "stat -c %a out/a out/b out/closed out/closed/c r s | xargs"),
      "644 600 700 600 600 600\n");
}

TEST_F(Corpus, ReclaimsOnXfs) { expect_reclaims_on("mkfs.xfs -q"); }
TEST_F(Corpus, ReclaimsOnBtrfs) { expect_reclaims_on("mkfs.btrfs -q"); }

TEST_F(Corpus, ReclaimNamesAReadOnlyMountAndANoCopyOnWriteFile) {
  const auto outcome = run_on("truncate -s 320M image && mkfs.btrfs -q image && mount -o loop image m", R"sh(
      cd m; mkdir c r w; touch c/a; chattr +C c/a; seq 99999 | tee c/a c/b c/c r/a r/b >w/a; mount -o bind,ro r r
      for paths in r "w r" "-n w r" c; do hopsum-dedup reclaim $paths 2>&1; echo $?; done)sh");
  if (!outcome) GTEST_SKIP() << "no Btrfs image can be mounted";
  EXPECT_EQ(outcome->out,
            "hopsum-dedup: r/a: it is on a read-only mount\n1\n"
            "hopsum-dedup: r/b: it is on a read-only mount\nw/a: shares 575.1 KiB with r/a\n"
            "575.1 KiB (588888 bytes) in 1 file newly shared\n1\n"
            "hopsum-dedup: r/b: it is on a read-only mount\n1\n"
            "hopsum-dedup: c/b: c/a is no-copy-on-write (chattr +C) and this is not, so the two cannot share storage\n"
            "c/c: shares 575.1 KiB with c/b\n575.1 KiB (588888 bytes) in 1 file newly shared\n1\n");
}

TEST_F(Corpus, TakesAtMostThreeTimesTheSizeOfAVeryLongLine) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer keeps freed memory";
#endif
  constexpr size_t kSize = 40 * kMiB;
  std::string numbers = "[0";
  while (numbers.size() < kSize) numbers += ",1,2,3,4,5,6,7,8,9";
  const auto peak = [&](const std::string& value, const std::string& options) {
    const std::string line = "{\"t\":" + value + "}\n";
    scratch_.write("in", line + line);
    return 1024 *
           std::stoull(output_of("python3 -c 'import os, sys; os.system(sys.argv[1]) == 0 or exit(1); import resource; "
                                 "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' 'hopsum-dedup find in "
                                 "-o out >/dev/null " +
                                 options + "'; rm out"));
  };
  const uint64_t base = peak("0", "--records");
  EXPECT_LT(peak(numbers + "]", "--lines"), base + 3 * kSize);
  EXPECT_LT(peak(numbers + "]", "--records"), base + 3 * kSize);
  EXPECT_LT(peak('"' + std::string(kSize, 'x') + "\\n\"", "--records --field t"), base + 3 * kSize);
}

TEST_F(Corpus, ReclaimSaysWhereItCannotWork) {
  const auto outcome = run_on("mount -t tmpfs none m", "seq 9 | tee m/a >m/b; hopsum-dedup reclaim --dry-run m");
  if (!outcome) GTEST_SKIP() << "nothing can be mounted";
  EXPECT_EQ(outcome->status, 1);
  EXPECT_THAT(outcome->err, HasSubstr("m/a: its file system cannot share storage"));
}

}  // namespace
}  // namespace hopsum::test
