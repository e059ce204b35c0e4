#include <csignal>
#include <thread>

#include "helpers/process.h"
#include "hopsum/source.h"

namespace hopsum::test {
namespace {

class Image : public ProgramTest {
 protected:
  // Kills the command at random moments and resumes it, until it ends by itself. Returns all that it said.
  Outcome run_with_kills(const std::string& command) {
    std::mt19937_64 random(17);
    std::string said;
    for (int attempt = 0;; ++attempt) {
      Process process(scratch_.path(), "exec " + command + (attempt > 0 ? " --resume --force" : ""));
      std::this_thread::sleep_for(std::chrono::milliseconds(10 + random() % (30 + 15 * attempt)));
      process.signal(SIGKILL);
      Outcome outcome = process.wait();
      outcome.err = said += outcome.err;
      if (outcome.status != 128 + SIGKILL) return outcome;
    }
  }

  // Mostly holes, which still take their time in the final node.
  std::string write_sparse(const std::string& name, uint64_t size) {
    scratch_.write(name, pattern(kMiB));
    for (uint64_t offset = size / 16; offset <= size; offset += size / 16)
      scratch_.overwrite(name, offset, random_bytes(kMiB + 1, offset));
    return name;
  }
};

TEST_F(Image, OfARealFileSystemHasOneDigestByEveryRoute) {
  scratch_.write("files/data", random_bytes(3 * kMiB));
  if (run("truncate -s 64M image && PATH=$PATH:/sbin mkfs.ext4 -q -d files image").status != 0)
    GTEST_SKIP() << "no mkfs.ext4";
  const std::string line = hex(hash(bytes_of(scratch_.read("image")))) + "\n";
  const Daemon daemon(scratch_, "--root .");
  const std::string server = " --server " + daemon.address();
  for (const std::string& route : {std::string(), std::string(" --write-map map"), server, server + " --on-server",
                                   server + " --on-server --streams 3"}) {
    EXPECT_EQ(output_of("hopsum --no-names image" + route), line) << route;
  }
  EXPECT_EQ(output_of("cat image | hopsum --no-names" + server), line);
  EXPECT_THAT(output_of("cat image | hopsum --json" + server), ::testing::ContainsRegex("\"zeros\":6[0-9]{7}"));
  EXPECT_LT(std::filesystem::file_size(scratch_.path("map")), 64 * kMiB / 256 / 4);
  EXPECT_EQ(output_of("hopsum image --check-map map" + server), "image: OK\n");

  const Outcome attached = run("PATH=$PATH:/sbin losetup --find --show --read-only image");
  if (attached.status != 0) return;
  const std::string device = attached.out.substr(0, attached.out.size() - 1);
  {
    const Daemon with_device(scratch_, "--root " + device);
    EXPECT_EQ(output_of("hopsum --no-names --direct " + device), line);
    EXPECT_EQ(output_of("hopsum --no-names --on-server --server " + with_device.address() + " " + device), line);
    EXPECT_THAT(run("hopsum --write-map new.hopsum-part " + device + "; hopsum --write-map new --resume " + device).err,
                HasSubstr("starting over: a device"));
  }
  output_of("PATH=$PATH:/sbin losetup --detach " + device);
}

TEST_F(Image, HasItsDamageListedAndItsMapProven) {
  scratch_.write("image", random_bytes(kMiB + 100));
  const std::string digest = output_of("hopsum --no-names image --write-map map").substr(0, 64);
  EXPECT_EQ(output_of("hopsum image --check-map map --expect " + digest), "image: the map is proven\nimage: OK\n");
  scratch_.overwrite("image", 16383, bytes_of("xx"));
  scratch_.overwrite("image", kMiB + 99, bytes_of("x"));
  const Outcome outcome = run("hopsum image --check-map map --json");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr(R"("damaged":[{"offset":8192,"length":16384},{"offset":1048576,"length":100}])"));
  EXPECT_EQ(output_of("hopsum image --check-map map --range 32K:512K"),
            "image: bytes 32768 to 557055 of 1048676 OK; the rest was not checked\n");
  EXPECT_THAT(output_of("hopsum image --check-map map --json --range 32K:1 --expect " + digest),
              HasSubstr(R"("checked":{"offset":32768,"length":8192})"));

  const Outcome forged =
      run("hopsum image --write-map new >/dev/null; hopsum image --check-map new --expect " + digest);
  EXPECT_EQ(forged.status, 1);
  EXPECT_THAT(forged.out, HasSubstr("UNPROVEN"));
  EXPECT_THAT(run("hopsum --compare map new").out,
              ::testing::StartsWith("new: different at offset 8192, length 16384\n"));
  EXPECT_THAT(run("hopsum --compare map new --json").out, ::testing::AllOf(HasSubstr(R"("different":[{"offset":8192,)"),
                                                                           HasSubstr(R"("damaged":[{"offset":8192,)")));
  EXPECT_THAT(run("hopsum image --check-map map").out, HasSubstr("image: damaged at offset 8192, length 16384\n"));
  EXPECT_THAT(run("echo >>image; hopsum image --check-map new").out,
              HasSubstr("length has changed from 1048676 to 1048677"));
  expect_failure("truncate -s -1 new; hopsum image --check-map new", 1, "new: the map is torn");
}

TEST_F(Image, ResumesItsMapAfterKills) {
  const std::string expected = output_of("hopsum --write-map whole " + write_sparse("image", uint64_t{32} << 30));
  let_the_clock_tick();
  const Outcome outcome = run_with_kills("hopsum image --write-map map");
  EXPECT_EQ(outcome.out, expected) << outcome.err;
  EXPECT_EQ(output_of("hopsum --compare whole map; ls"), "map: OK\nimage\nmap\nwhole\n");
  EXPECT_THAT(run("mv map map.hopsum-part; hopsum image --write-map map --resume").err,
              HasSubstr("resuming after 32.0 GiB"));
}

TEST_F(Image, ResumesAManifestAfterKillsAndFailures) {
  for (int file = 0; file < 600; ++file) scratch_.write("d/" + std::to_string(file), random_bytes(file * 50, file));
  for (const char* name : {"d/2-image", "d/4-image"}) write_sparse(name, uint64_t{8} << 30);
  let_the_clock_tick();
  const Outcome outcome = run_with_kills("hopsum -r d -o sums");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(scratch_.read("sums"), output_of("hopsum -r d"));
  EXPECT_EQ(output_of("ls"), "d\nsums\n");

  expect_failure("rm sums d/*-image; hopsum -r d later -o sums", 1, "add --resume");
  const Outcome resumed =
      run("touch -r d/7 later; printf X | dd of=d/7 conv=notrunc status=none; touch -r later d/7; hopsum -r d later -o "
          "sums --resume");
  EXPECT_THAT(resumed.err, ::testing::AllOf(HasSubstr("d/7: starting over"), HasSubstr("598 files were already done")));
  EXPECT_EQ(scratch_.read("sums"), output_of("hopsum -r d later"));
}

TEST_F(Image, ResumesAManifestWhereverItsJournalIsTorn) {
  for (int file = 1; file < 600; ++file) scratch_.write("d/" + std::to_string(file), random_bytes(file, file));
  let_the_clock_tick();
  expect_failure("hopsum -r d later -o sums", 1, "add --resume");
  scratch_.write("later", "now it is there");
  const std::string expected = output_of("hopsum -r d later");
  // A kill during a write leaves a file that ends at a page, inside a record.
  const std::string journal = scratch_.read("sums.hopsum-journal");
  ASSERT_GT(journal.size(), 32 * kKiB);
  for (size_t size = 4 * kKiB; size < journal.size(); size += 4 * kKiB) {
    scratch_.write("sums.hopsum-journal", journal.substr(0, size));
    EXPECT_THAT(run("hopsum -r d later -o sums --resume").err, HasSubstr("files were already done")) << size;
    EXPECT_EQ(output_of("cat sums; rm sums"), expected) << size;
  }
}

TEST_F(Image, HasItsMapUpdatedInPlaceByEveryRoute) {
  scratch_.write("image", random_bytes(kMiB + 100));
  const std::string update = "hopsum image --base-map map --changed list";
  output_of("hopsum image --write-map map; echo 100000 3 >list");
  EXPECT_THAT(output_of(update + " --json"), HasSubstr(R"("read_bytes":16484,"reused_bytes":1032192)"));
  EXPECT_THAT(run(update).err, HasSubstr("16.1 KiB read, and 1008.0 KiB reused on trust"));
  expect_failure(update + " --write-map new --expect " + std::string(64, '0'), 1, "new: not written");

  const Daemon daemon(scratch_, "--root .");
  const std::string server = " --server " + daemon.address();
  uint64_t offset = 100'000;
  for (const std::string& route : {std::string(), server, server + " --streams 2", server + " --on-server"}) {
    scratch_.overwrite("image", offset += 50'000, bytes_of("new"));
    scratch_.write("list", std::to_string(offset) + " 3");
    EXPECT_EQ(output_of(update + " --write-map map --force" += route), output_of("hopsum image")) << route;
    EXPECT_EQ(output_of("hopsum image --check-map map; head -c 9000 /dev/zero >>image"), "image: OK\n");
  }
}

TEST_F(Image, HasItsHolesFoundByEveryRoute) {
  output_of(
      "truncate -s 1G thin other; for disk in thin other; do head -c 4M /dev/urandom | dd of=$disk bs=1M seek=900 "
      "conv=notrunc status=none; done; hopsum thin --write-map map; echo 0 0 >list; truncate -s 903M thin; truncate -s "
      "1G thin; truncate -s 901M other");
  if (!open_file(scratch_.path("thin"))->extent_at(0).is_hole) GTEST_SKIP() << "this file system shows no holes";
  const Daemon daemon(scratch_, "--root .");
  const std::string server = " --server " + daemon.address();
  for (const std::string& route : {std::string(), server, server + " --on-server"}) {
    EXPECT_EQ(output_of("hopsum thin --base-map map --changed list" + route), output_of("hopsum thin")) << route;
    expect_failure("hopsum other --base-map map --changed list" + route, 1, "the map is of another image");
  }
}

TEST_F(Image, IsCheckedOnALargerDeviceByEveryRoute) {
  scratch_.write("image", random_bytes(kMiB + 100));
  const std::string digest = output_of("hopsum image --write-map map; cat image image >stick").substr(0, 64);
  const Daemon daemon(scratch_, "--root .");
  const std::string server = " --server " + daemon.address();
  for (const std::string& route : {std::string(), server, server + " --on-server"}) {
    const std::string hopsum = "hopsum" + route;
    EXPECT_EQ(output_of(hopsum + " stick --range 1048676:1048676 --expect " += digest), "stick: OK\n");
    EXPECT_EQ(output_of(hopsum + " stick --range 0:1048676 --check-map map"),
              "stick: bytes 0 to 1048675 of 2097352 OK; the rest was not checked\n");
    EXPECT_THAT(run(hopsum + " stick --check-map map").out, HasSubstr("the length has changed"));
    expect_failure(hopsum + " image --range 101:1M", 1, "which has 1048676 bytes");
  }
  expect_failure("echo | hopsum --range 0:1", 1, "a pipe has no ranges");
}

}  // namespace
}  // namespace hopsum::test
