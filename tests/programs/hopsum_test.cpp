#include <csignal>

#include "helpers/process.h"
#include "hopsum/hopmac.h"
#include "hopsum/koala.h"

namespace hopsum::test {
namespace {

using Hopsum = ProgramTest;

TEST_F(Hopsum, PrintsEachFormAndGoesOnPastABadFile) {
  scratch_.write("a", "abc");
  const std::string digest = digest_of("abc");
  EXPECT_EQ(output_of("hopsum a"), digest + "  a\n");
  EXPECT_EQ(output_of("printf abc | hopsum"), digest + "  -\n");
  EXPECT_EQ(output_of("printf xabc >b; (read -n1; hopsum --no-names) <b"), digest + "\n");
  EXPECT_EQ(output_of("hopsum -b a; hopsum -t a"), digest + " *a\n" + digest + "  a\n");
  EXPECT_EQ(output_of("hopsum --tag a"), "KT128 (a) = " + digest + "\n");
  EXPECT_EQ(output_of("hopsum -z a"), digest + "  a" + '\0');
  EXPECT_EQ(hex(bytes_of(output_of("hopsum --raw a"))), digest);
  EXPECT_EQ(output_of("hopsum --json a"),
            R"({"name":"a","algorithm":"kt128","size":3,"backends":{"cpu":3},"digest":")" + digest + "\"}\n");

  const Outcome outcome = run("hopsum missing . a");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, digest + "  a\n");
  EXPECT_EQ(outcome.err,
            "hopsum: missing: No such file or directory\nhopsum: .: Is a directory; give -r to hash the files in it\n");
}

TEST_F(Hopsum, ComputesEveryFunctionTheSameAloneInCompanyAndThroughADaemon) {
  const Daemon daemon(scratch_);
  const std::vector<Bytes> contents{random_bytes(100), random_bytes(300'000), {}};
  for (size_t index = 0; index < contents.size(); ++index) scratch_.write("f" + std::to_string(index), contents[index]);
  const Bytes key = random_bytes(32, 9), custom{'c', 0, '\r', '\n'};
  scratch_.write("key", key);
  scratch_.write("custom", custom);
  const auto plain = [](const Parameters& parameters) {
    return [=](ByteView message) { return expected_digest(message, parameters); };
  };
  const std::pair<std::string, std::function<Bytes(ByteView)>> functions[] = {
      {"-l 200 --custom-file custom", plain({kKt128, 200, custom})},
      {"-a KT256 --custom c", plain({kKt256, 64, {'c'}})},
      {"-a m14", plain({kM14})},
      {"-a turboshake128", plain({kTurboShake128})},
      {"-a turboshake256 --domain 7f -l 70000", plain({kTurboShake256, 70000, {}, 0x7F})},
      {"-a kt256 --key-file key -l 20", [&](ByteView message) { return hopmac(key, message, {kKt256, 20}); }},
      {"-a koala --key-file key",
       [&](ByteView message) { return koala::tag_batch(koala::initial_string(key), {&message, 1}); }}};
  for (const auto& [options, function] : functions) {
    std::string expected;
    for (const Bytes& content : contents) expected += hex(function(content)) + "\n";
    for (const std::string& route : {std::string(), " --server " + daemon.address()}) {
      if (!route.empty() && options.starts_with("-a koala")) continue;
      const std::string command = (std::ostringstream() << "hopsum --no-names " << options << route).str();
      EXPECT_EQ(output_of(command + " f0 f1 f2"), expected) << command;
      EXPECT_EQ(output_of("for f in f?; do " + command + " $f; done"), expected) << command;
    }
  }
}

TEST_F(Hopsum, StreamsALongOutputInLittleMemory) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer needs more address space";
#endif
  EXPECT_EQ(output_of("ulimit -d 100000; hopsum --raw -l 256M --num-threads 1 | wc -c"), "268435456\n");
}

TEST_F(Hopsum, GoesOnWithTheThreadsThatItCanHave) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer needs more address space";
#endif
  const Daemon daemon(scratch_);
  output_of("mkdir d; seq 3000000 | tee d/a >d/b; seq 60000 >lines");
  for (const std::string command : {"hopsum --num-threads 64 d/a", "hopsum -r d --num-threads 64",
                                    "hopsum-dedup find --lines lines --num-threads 64"}) {
    for (const std::string limit : {"ulimit -s 2000000 -v 5500000; ", "export MALLOC_ARENA_MAX=1; ulimit -v 400000; "})
      EXPECT_EQ(output_of(limit + command), output_of(command)) << limit;
  }
  EXPECT_EQ(output_of("ulimit -s 2000000 -v 5500000; hopsum d/a --server " + daemon.address()),
            output_of("hopsum d/a"));
}

TEST_F(Hopsum, RefusesOptionsThatMakeNoSense) {
  scratch_.write("key", "k");
  scratch_.write("empty", "");
  const std::pair<const char*, const char*> cases[] = {{"-a blake3", "none of"},
                                                       {"-l 0", "at least 1"},
                                                       {"--expect ''", "empty"},
                                                       {"--key-file= key", "empty"},
                                                       {"-l -1", "not a size"},
                                                       {"--domain 1f", "no domain"},
                                                       {"-a turboshake128 --custom ''", "no customization"},
                                                       {"-a turboshake128 --domain 80", "01 to 7F"},
                                                       {"-a turboshake128 --domain 0", "01 to 7F"},
                                                       {"-a m14 --key-file key", "KT128 and KT256"},
                                                       {"--key-file empty", "empty"},
                                                       {"-a koala", "give it with --key-file"},
                                                       {"-a koala --key-file key", "exactly 32"},
                                                       {"-a koala --key-file key --server local", "never leaves"},
                                                       {"--raw a b", "one FILE"},
                                                       {"--tag --json", "excludes"},
                                                       {"--quiet", "does not take"},
                                                       {"--streams 2", "requires"},
                                                       {"--server local --backend gpu", "excludes"},
                                                       {"--server nonsense", "HOST:PORT"},
                                                       {"--expect abcd", "with --length"}};
  for (const auto& [options, words] : cases) expect_failure(std::string("hopsum ") + options, 2, words);
}

TEST_F(Hopsum, IgnoresNoOptionAndNamesTheModeThatRefusesIt) {
  output_of("echo >a; hopsum a --write-map map -t >m");
  const std::pair<const char*, const char*> cases[] = {
      {"--devices --direct", "--devices does not take --direct"},
      {"--self-test -z", "--self-test does not take --zero"},
      {"--devices a", "--devices takes no FILE"},
      {"--compare m m --num-threads 2", "--compare LIST does not take --num-threads"},
      {"--compare map map --exclude x", "--compare MAP does not take --exclude"},
      {"--compare m", "--compare takes two FILEs"},
      {"-c m --tree", "--check does not take --tree"},
      {"-c m -b", "--check does not take --binary"},
      {"--audit . m", "--audit needs --check"},
      {"-r --update", "--update needs --output"},
      {"-r -o n --accept a", "--recursive does not take --accept"},
      {"-r --resume", "--resume needs --output or --write-map"},
      {"a --check-map map -l 64", "--check-map does not take --length"},
      {"a --strict", "hashing files does not take --warn (-w, --strict)"},
      {"a -L", "hashing files does not take --dereference (-L)"},
      {"a --allow-backing .", "needs --image qcow2"},
      {"a --image vmdk", "there are raw, qcow2"},
      {"--tensors", "needs a FILE"}};
  for (const auto& [options, words] : cases) expect_failure(std::string("hopsum ") + options, 2, words);
}

TEST_F(Hopsum, ShowsNoneOfTheParsersMarksInItsHelp) {
  for (const std::string command : {"hopsum", "hopsum-dedup find"}) {
    EXPECT_THAT(output_of(command + " --help"),
                ::testing::AllOf(HasSubstr("--server-dir DIR"),
                                 ::testing::Not(::testing::ContainsRegex("false}|Excludes:|Needs:"))));
  }
}

TEST_F(Hopsum, SuggestsAnImageFormatIfNoDigestMatches) {
  expect_failure("echo >a; hopsum a >list; echo >>a; hopsum -c list --quiet >/dev/null", 1, "--image");
}

TEST_F(Hopsum, TakesNamesAndCustomizationsLiterally) {
  for (const std::string word : {"[a,b]", "{}", "%%", "++", "--x="}) {
    scratch_.write(word, "abc");
    const std::string command = (std::ostringstream() << "hopsum --custom='" << word << "' -- '" << word << "'").str();
    EXPECT_EQ(output_of(command), digest_of("abc", {kKt128, 32, copy_of(bytes_of(word))}) + "  " += word + "\n");
  }
  EXPECT_EQ(output_of("hopsum --custom= %%"), digest_of("abc") + "  %%\n");
}

TEST_F(Hopsum, DirectNeverGoesThroughTheCache) {
  const Bytes data = random_bytes(5 * kMiB + 123);
  const std::string large = scratch_.write("d/large", data),
                    small = scratch_.write("d/small", ByteView(data).first(5000));
  const std::string digests = output_of("hopsum -r d");
  for (const std::string& path : {large, small}) evict(path);
  if (cached_pages(large) > 0 || run("hopsum --direct d/small").status != 0)
    GTEST_SKIP() << "this file system has no disk";
  EXPECT_EQ(output_of("hopsum --direct -r d"), digests);
  EXPECT_EQ(output_of("(dd bs=1001 skip=1 count=0 status=none; hopsum --direct --no-names; cat) <d/large"),
            hex(hash(ByteView(data).subspan(1001))) + "\n");
  EXPECT_EQ(cached_pages(large) + cached_pages(small), 0);
}

TEST_F(Hopsum, GivesTheSameDigestsForUncachedFilesInEveryMode) {
  std::mt19937_64 random(25);
  std::vector<std::string> paths(300);
  for (size_t index = 0; index < paths.size(); ++index)
    paths[index] = scratch_.write("d/" + std::to_string(index % 7) + "/" + std::to_string(index),
                                  random_bytes(random() % (size_t{2} << random() % 22), index % 3));
  output_of("hopsum -r d -o m");
  for (const std::string command : {"hopsum -r d", "hopsum -r d -a turboshake128", "hopsum -c m", "hopsum --tree d",
                                    "hopsum-dedup find d", "hopsum-dedup estimate d"}) {
    output_of("cat d/*/* >/dev/null");
    const std::string cached = output_of(command);
    for (const std::string& path : paths) evict(path);
    EXPECT_EQ(output_of("ulimit -n 256; " + command), cached) << command;
  }
}

TEST_F(Hopsum, NeverPassesTheCpuOffAsAGpu) {
  const std::string devices = output_of("hopsum --devices");
  EXPECT_THAT(output_of("hopsum --self-test"), HasSubstr("cpu scalar: OK"));
  scratch_.write("a", pattern(kMiB));
  if (devices.find("gpu0") == std::string::npos) {
    EXPECT_THAT(devices, HasSubstr("gpu: none: "));
    expect_failure("hopsum --backend gpu a", 1, "no usable GPU: ");
    expect_failure("hopsumd --backend gpu", 1, "no usable GPU: ");
  } else {
    EXPECT_THAT(output_of("hopsum --backend gpu --json a"), HasSubstr(R"({"cpu":8192,"gpu)"));
  }
}

TEST_F(Hopsum, NeverListsItsOwnOutput) {
  scratch_.write("a", "abc");
  EXPECT_EQ(output_of("hopsum -r >sums; hopsum -r -o more; cut -c67- sums more"), "./a\n./a\n./sums\n");
}

TEST_F(Hopsum, HashesAWideTreeWithFewDescriptors) {
  std::map<std::string, std::string> digests;
  for (size_t file = 0; file < 1500; ++file) {
    const Bytes content = random_bytes(file % 3 == 0 ? 70'000 : file, file);
    const std::string name = "t/" + std::to_string(file % 300) + "/" + std::to_string(file);
    scratch_.write(name, content);
    digests[name] = hex(hash(content));
  }
  std::ostringstream expected;
  for (const auto& [name, digest] : digests) expected << digest << "  " << name << "\n";
  const Daemon daemon(scratch_);
  EXPECT_EQ(output_of("ulimit -n 256; hopsum -r t --num-threads 200"), expected.str());
  EXPECT_EQ(output_of("ulimit -n 256; hopsum -r t --server " + daemon.address()), expected.str());
}

TEST_F(Hopsum, NeverWritesOverAnInputOrADevice) {
  scratch_.write("image", "precious");
  scratch_.write("other", "x");
  for (const std::string option : {"-o", "--write-map"}) {
    expect_failure("hopsum other " + option + " image", 1, "--force");
    expect_failure("ln -sf image link; hopsum image --force " + option + " link", 1, "also an input");
    expect_failure("hopsum --force " + option + " image <image", 1, "also an input");
    expect_failure("hopsum other --force " + option + " /dev/null", 1, "not a regular file");
  }
  expect_failure("hopsum -r . --force -o image", 1, "also an input");
  expect_failure("hopsum -o sums <&-", 1, "Bad file descriptor");
  expect_failure("hopsum other missing -o sums", 1, "not written");
  EXPECT_EQ(output_of("cat image; ls"), "preciousimage\nlink\nother\n");
}

TEST_F(Hopsum, ReportsAFullDiskAndLeavesAClosedPipeQuietly) {
  expect_failure("hopsum >/dev/full", 1, "No space left");
  expect_failure("trap '' XFSZ; (ulimit -f 1; hopsum -l 5000 -o sums)", 1, "sums: cannot write");
  EXPECT_EQ(output_of("ls"), "");
  EXPECT_EQ(run("hopsum -l 1G | head -c1 || true; trap '' PIPE; hopsum -l 1G | head -c1").err, "");
  Process endless(scratch_.path(), "exec hopsum /dev/zero");
  let_the_clock_tick();
  endless.signal(SIGINT);
  EXPECT_EQ(endless.wait().status, 128 + SIGINT);
}

}  // namespace
}  // namespace hopsum::test
