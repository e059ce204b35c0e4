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

class QemuImage : public ProgramTest {
 protected:
  void SetUp() override {
    if (run("qemu-img --version; qemu-io --version").status != 0) GTEST_SKIP() << "no qemu-img";
    scratch_.write("noise", random_bytes(200 * kKiB));
    output_of("seq 100000 >disk; cat noise >>disk; truncate -s 5M disk; seq 1000 >>disk");
  }

  // `make` makes the file `image`. Returns its digest.
  std::string expect_as_qemu_reads_it(const std::string& make) {
    const std::string raw =
        output_of("rm -f image; (" + make + ") >/dev/null; qemu-img convert image raw; hopsum --no-names raw");
    EXPECT_EQ(output_of("hopsum --no-names --image qcow2 image"), raw) << make;
    return raw;
  }

  // Has QEMU hold an image open until the result is destroyed.
  std::unique_ptr<Process> hold_open(const std::string& arguments) {
    output_of("rm -f held");
    auto qemu = std::make_unique<Process>(
        scratch_.path(), "exec stdbuf -oL qemu-io -c length -c 'sleep 600000' " + arguments + " >held");
    EXPECT_TRUE(eventually([&] { return !scratch_.read("held").empty(); })) << qemu->err();
    return qemu;
  }
};

TEST_F(QemuImage, OfAnyLayoutHasTheDigestOfItsRawCopy) {
  for (const char* how :
       {"", "-o compat=0.10", "-c", "-c -o compression_type=zstd,extended_l2=on",
        "-c -o cluster_size=2M,refcount_bits=64", "-c -o cluster_size=512", "-o extended_l2=on,refcount_bits=1",
        "-o preallocation=metadata,lazy_refcounts=on", "-o data_file=data", "-o data_file=data,data_file_raw=on",
        "-o data_file=data,extended_l2=on"})
    expect_as_qemu_reads_it(std::string("qemu-img convert -f raw -O qcow2 ") + how + " disk image");
  expect_as_qemu_reads_it("qemu-img convert -f raw -O qcow2 disk image; truncate -s -65000 image");
  expect_as_qemu_reads_it(
      "qemu-img create -f qcow2 -o lazy_refcounts=on image 1M; qemu-img bitmap --add image b; qemu-io image -c 'write "
      "5k 1k' -c flush -c 'sigraise 9' || true");
  expect_failure(
      "qemu-img create -f qcow2 --object secret,id=s,data=x -o encrypt.format=aes,encrypt.key-secret=s image 1M; "
      "hopsum --image qcow2 image",
      1, "encrypted");
}

TEST_F(QemuImage, ThatIsAnOverlayGetsItsDigestFromTheMapOfItsBase) {
  output_of(
      "qemu-img convert -f raw -O qcow2 -o data_file=base.data disk base; hopsum --image qcow2 base --write-map map");
  const std::string writes =
      "; qemu-io image -c 'write -P 7 5000 100k' -c 'write -z 256k 300k' -c 'discard 640k 128k' -c 'write -P 1 7M 1k'";
  const std::string more = "; qemu-img snapshot -c old image; qemu-io image -c 'write -c -P 9 2M 64k'";
  for (const std::string& how :
       {more, "-o extended_l2=on" + more, "-o compat=0.10" + more, std::string("-o data_file=data")}) {
    const std::string raw =
        expect_as_qemu_reads_it("qemu-img create -f qcow2 -b base -F qcow2 image 8M " + how += writes);
    EXPECT_EQ(output_of("hopsum --no-names --image qcow2 image --base-map map"), raw) << how;
  }
}

TEST_F(QemuImage, HasItsDataFileGuardedLikeABackingFile) {
  output_of("mkdir vm; truncate -s %512 disk; qemu-img convert -f raw -O qcow2 -o data_file=$PWD/data disk vm/image");
  const Daemon daemon(scratch_, "--root ."), confined(scratch_, "--root vm");
  const std::string hopsum = "hopsum --no-names --image qcow2 vm/image";
  for (const std::string& route : {std::string(), " --on-server --server " + daemon.address()}) {
    expect_failure(hopsum + route, 1, "/data: it is outside the image's folder");
    EXPECT_EQ(output_of(hopsum + route + " --allow-backing data"), output_of("hopsum --no-names disk"));
    expect_failure(hopsum + route + " --allow-backing data --write-map data --force", 1, "also an input");
  }
  expect_failure(hopsum + " --allow-backing data --on-server --server " + confined.address(), 1, "daemon's roots");
}

TEST_F(QemuImage, GetsNoVerdictByAnyRouteWhileQemuMayWriteIt) {
  output_of(
      "truncate -s %512 disk; qemu-img create -f qcow2 -b disk -F raw one; qemu-img create -f qcow2 -b disk -F raw "
      "other");
  const std::string digest = output_of("hopsum --no-names disk");
  const Daemon daemon(scratch_, "--root .");
  const std::string server = " --server " + daemon.address();
  const std::array<std::string, 3> routes{"", server, server + " --on-server"};
  for (const auto guest = hold_open("one"); const std::string& route : routes) {
    expect_failure("hopsum --image qcow2 one" + route, 1, "one: QEMU has it open for writing");
    EXPECT_EQ(output_of("hopsum --no-names --image qcow2 other" + route), digest);
    EXPECT_EQ(output_of("hopsum --no-names --image raw disk" + route), digest);
  }
  for (const auto guest = hold_open("-f raw disk"); const std::string& route : routes) {
    expect_failure("hopsum --image qcow2 other" + route, 1, "disk: QEMU has it open for writing");
    expect_failure("hopsum --image raw disk" + route, 1, "disk: QEMU has it open for writing");
    expect_failure("hopsum disk | hopsum -c --image raw" + route, 1, "disk: QEMU has it open for writing");
    EXPECT_EQ(output_of("hopsum --no-names disk --write-map map --force" + route), digest);
  }
}

}  // namespace
}  // namespace hopsum::test
