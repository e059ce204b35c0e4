#include "helpers/process.h"
#include "helpers/qcow2_builder.h"

namespace hopsum::test {
namespace {

class Qcow2Image : public ProgramTest {
 protected:
  // vm/top lies on vm/middle, and that on the raw vm/base.
  Qcow2Image() {
    const Bytes base = random_bytes(3 * kMiB + 5);
    const Qcow2Builder middle({.size = 6 * kMiB, .cluster_bits = 12, .backing = "base", .backing_format = "raw"}, 1,
                              base);
    const Qcow2Builder top({.size = 7 * kMiB, .cluster_bits = 11, .backing = "middle", .backing_format = "qcow2"}, 2,
                           middle.disk);
    scratch_.write("vm/base", base);
    scratch_.write("vm/middle", middle.file);
    scratch_.write("vm/top", top.file);
    scratch_.write("top.raw", top.disk);
    digest_ = hex(hash(top.disk));
  }

  std::string digest_;
};

TEST_F(Qcow2Image, IsASourceLikeAnyOtherByEveryRoute) {
  const Daemon daemon(scratch_, "--root vm");
  const std::string server = " --server " + daemon.address();
  const std::string expected = output_of(
      "hopsum --no-names top.raw --write-map raw.map; hopsum --no-names top.raw --range 5000:1M; hopsum --no-names "
      "top.raw -a turboshake128");
  for (const std::string& route : {std::string(), server, server + " --on-server"}) {
    const std::string define =
        "g() { hopsum --image qcow2 \"$@\"" + route + "; }; h() { g --force --write-map \"$@\"; }; ";
    EXPECT_EQ(output_of(define + "h map --no-names vm/top; g --no-names vm/top --range 5000:1M; g --no-names vm/top -a "
                                 "turboshake128"),
              expected);
    EXPECT_EQ(output_of(define + "hopsum --compare raw.map map; g vm/top --check-map raw.map; g vm/top | g -c"),
              "map: OK\nvm/top: OK\nvm/top: OK\n");
    const Outcome updated =
        run(define + "h middle.map vm/middle >/dev/null; h new vm/top --base-map middle.map --expect " + digest_ +
            "; hopsum --compare raw.map new");
    EXPECT_THAT(updated.out, ::testing::MatchesRegex("vm/top: OK; .* MiB reused on trust.*\nnew: OK\n")) << updated.err;
    expect_failure(define + "h vm/base vm/top", 1, "also an input");
    expect_failure(define + "g vm/top --force -o vm/middle", 1, "also an input");
  }
  EXPECT_EQ(output_of("hopsum --no-names vm/top"), digest_of(scratch_.read("vm/top")) + "\n");
  expect_failure("hopsum vm/middle --write-map stored; hopsum --image qcow2 vm/top --base-map stored", 1,
                 "another image format; see --image");
  expect_failure("echo | hopsum --image qcow2", 1, "pipe");
}

TEST_F(Qcow2Image, LeadsTheDaemonToNothingOutsideItsRoots) {
  scratch_.write("vm/guest/image", Qcow2Builder({.backing = "../base", .backing_format = "raw"}).file);
  scratch_.write("vm/guest/spy", Qcow2Builder({.backing = "../../top.raw", .backing_format = "raw"}).file);
  const Daemon daemon(scratch_, "--root vm");
  const std::string remote = "hopsum --image qcow2 --on-server --server " + daemon.address();
  expect_failure(remote + " vm/guest/image", 1, "--allow-backing");
  EXPECT_EQ(output_of(remote + " vm/guest/image --allow-backing vm/base"),
            output_of("hopsum --image qcow2 vm/guest/image --allow-backing vm"));
  for (const char* allowed : {"vm", "top.raw", "."})
    expect_failure(remote + " vm/guest/spy --allow-backing " + allowed, 1, "not under any of the daemon's roots");
}

TEST_F(Qcow2Image, FromQemuHasTheDigestOfItsRawCopy) {
  if (run("qemu-img --version && qemu-io --version").status != 0) GTEST_SKIP() << "no qemu-img";
  output_of("seq 500000 >disk; cat top.raw >>disk; truncate -s 40M disk; seq 1000 >>disk; truncate -s %512 disk");
  const auto expect_as_raw = [&](const std::string& make) {
    const std::string raw =
        output_of("rm -f image; (" + make + ") >/dev/null; qemu-img convert image raw; hopsum --no-names raw");
    EXPECT_EQ(output_of("hopsum --no-names --image qcow2 image"), raw) << make;
    return raw;
  };
  for (const char* how : {"", "-o compat=0.10", "-c", "-c -o compression_type=zstd", "-c -o cluster_size=2M",
                          "-c -o cluster_size=512", "-o extended_l2=on", "-o preallocation=metadata"})
    expect_as_raw(std::string("qemu-img convert -f raw -O qcow2 ") + how + " disk image");

  output_of("qemu-img convert -f raw -O qcow2 -c disk base; hopsum --image qcow2 base --write-map map");
  for (const char* how : {"", "-o extended_l2=on", "-o compat=0.10"}) {
    const std::string raw = expect_as_raw(
        std::string("qemu-img create -f qcow2 -b base -F qcow2 ") + how +
        " image 50M; qemu-img snapshot -c old image; qemu-io image -c 'write -P 7 5000 100k' -c 'write -z 1M 300k' -c "
        "'write -c -P 9 2M 64k' -c 'discard 3M 1M' -c 'write -P 1 45M 1k'");
    EXPECT_EQ(output_of("hopsum --no-names --image qcow2 image --base-map map"), raw) << how;
  }
  expect_failure("qemu-img create -f qcow2 -o data_file=data image 1M; hopsum --image qcow2 image", 1, "external data");
  expect_failure(
      "qemu-img create -f qcow2 --object secret,id=s,data=x -o encrypt.format=aes,encrypt.key-secret=s image 1M; "
      "hopsum "
      "--image qcow2 image",
      1, "encrypted");
}

}  // namespace
}  // namespace hopsum::test
