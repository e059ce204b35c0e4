// hopsum-repair: what it prints, and how it fares with kills, failing disks, devices and mounts.
#include <csignal>
#include <set>

#include "helpers/repair_jobs.h"

namespace hopsum::test {
namespace {

constexpr int kKilled = 128 + SIGKILL;

class RepairProgram : public RepairTest {
 protected:
  RepairProgram() {
    for (const char* name : {"good", "disk", "d/a", "d/b", "backup/a", "backup/b"})
      scratch_.write(name, random_bytes(100 * kLeaf + 100));
    output_of("touch -d '1 hour ago' disk d/*");
    map_of("disk");
    update();
  }

  // In a mount namespace of its own.
  Outcome run_mounting(const std::string& script) const {
    return run(std::string("PATH=$PATH:/sbin unshare ") + (geteuid() == 0 ? "-m" : "-rm") + " bash -e " +
               scratch_.write("script", script));
  }

  const std::string by_map_ = "hopsum-repair disk --map map --from good",
                    by_list_ = "hopsum-repair --manifest list --from backup";
};

TEST_F(RepairProgram, PrintsWhatItDoesAndEndsWithWhetherTheTargetMatches) {
  EXPECT_EQ(output_of(by_map_), "disk: OK; nothing written\n");
  rot("disk", kLeaf);
  const Outcome tried = run(by_map_ + " -n");
  EXPECT_EQ(tried.status, 1);
  EXPECT_EQ(tried.out,
            "disk: would be repaired at offset 8192, length 8192\n"
            "disk: DRY RUN; 1 range (8.0 KiB) would be written\n");
  EXPECT_THAT(output_of("hopsum-repair disk --map map --from - --json --expect " + hex(digest_) + " < <(cat good)"),
              ::testing::StartsWith(R"({"name":"disk","status":"repaired","offset":8192,"length":8192})"
                                    "\n"
                                    R"({"name":"disk","status":"ok","dry_run":false,"checked_files":1,"written":1,)"));
  EXPECT_EQ(output_of(by_map_ + " --undo -q"), "");
  expect_failure("touch disk; " + by_map_, 1, "has been edited since; to overwrite it all the same, give --sync");

  rot("d/a", 0);
  const Outcome partly = run("rm d/b; " + by_list_);
  EXPECT_EQ(partly.status, 1);
  EXPECT_THAT(partly.out,
              ::testing::StartsWith("d/b: NOT REPAIRED: it is missing; to restore it, give --restore-missing\n"
                                    "d/a: repaired from backup/a\n"
                                    "list: FAILED; 2 files checked; 1 file (800.1 KiB) written; 1 file left"));
}

TEST_F(RepairProgram, RefusesWrongUsageAndIgnoresADaemon) {
  for (const auto& [arguments, words] : {std::pair{"", "IMAGE or --manifest"},
                                         {"disk --from good", "--map"},
                                         {"disk --map map", "--from"},
                                         {"disk --manifest list --from good", "excludes"},
                                         {"disk --map map --from good --into d", "--manifest"},
                                         {"disk --map map --from good --expect xyz", "hex digits"},
                                         {"disk --map map --from good --server local", "--server"},
                                         {"disk --undo --no-save", "excludes"}})
    expect_failure(std::string("hopsum-repair ") + arguments, 2, words);
  EXPECT_THAT(run("hopsum-repair --bogus").err, ::testing::StartsWith("hopsum-repair: The following"));
  output_of("HOPSUM_SERVER=unix:none " + by_map_);
}

TEST_F(RepairProgram, IsTheOnlyProgramWithTheCodeThatWrites) {
  const std::string has_it = "grep -c 'reads back differently' \"$(command -v ";
  output_of(has_it + "hopsum-repair)\"");
  EXPECT_EQ(run(has_it + "hopsum)\"").out, "0\n");
}

TEST_F(RepairProgram, RepairsADeviceUnlessItIsMounted) {
  if (run_mounting("truncate -s 4M fs; mkfs.ext4 -q fs; mkdir m; mount -o loop,ro fs m").status != 0)
    GTEST_SKIP() << "no loop device can be mounted";
  const Outcome outcome = run_mounting(R"sh(
    cp fs good; hopsum good --write-map map --force >/dev/null
    echo rot | dd of=fs bs=1 seek=3000000 conv=notrunc status=none; cp fs before
    device=$(losetup --find --show fs); trap 'losetup --detach $device' EXIT; ln -s $device stick
    mount -o ro,noload $device m
    for target in stick fs; do hopsum-repair $target --map map --from good --sync || echo refused; done
    umount m; cmp fs before
    hopsum-repair stick --map map --from good; cmp fs good; ls stick.hopsum-saved-*
    hopsum-repair stick --map map --undo; cmp fs before
    head -c 3000100 good >short; hopsum short --write-map map --force >/dev/null
    hopsum-repair stick --map map --from short || hopsum-repair stick --map map --from short --sync; cmp fs good
    hopsum-repair stick --map map --undo; cmp fs before
    echo >>good; hopsum good --write-map map --force >/dev/null
    hopsum-repair stick --map map --from good --sync || echo done)sh");
  EXPECT_THAT(outcome.out, ::testing::AllOf(::testing::StartsWith("refused\nrefused\n"), ::testing::EndsWith("done\n")))
      << outcome.err;
  for (const char* words : {"stick: it is mounted or in use", "fs: it is mounted or in use, through /dev/loop",
                            "its length has changed", "are left as they are", "the device has 4194304 bytes"})
    EXPECT_THAT(outcome.err, HasSubstr(words));
}

TEST_F(RepairProgram, FindsDamageBehindASoundCopyInMemory) {
  if (run_mounting("truncate -s 4M fs; mkfs.ext4 -q -b 4096 fs; mkdir m; mount -o loop,ro fs m").status != 0)
    GTEST_SKIP() << "no loop device can be mounted";
  const Outcome outcome = run_mounting(R"sh(
    mount -o loop fs m; { echo marker; seq 2000; } | tee m/f >backup/f
    hopsum -r m -o sums --update; hopsum m/f --write-map map --force; sync -f m; cat m/f >/dev/null
    printf ROT | dd of=fs bs=1 seek=$(grep -abo marker fs | cut -d: -f1) conv=notrunc status=none
    hopsum-repair m/f --map map --from backup/f --dry-run || true
    hopsum -c sums --scrub || hopsum-repair --manifest sums --from backup; hopsum -c sums --scrub)sh");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  for (const char* words : {"m/f: would be repaired at offset 0", "m/f: repaired from backup/f"})
    EXPECT_THAT(outcome.out, HasSubstr(words)) << outcome.err;
}

TEST_F(RepairProgram, FinishesOnceAFullDiskHasRoomAndKnowsAnAbsentDrive) {
  if (run_mounting("mkdir m d/usb; mount -t tmpfs none m").status != 0) GTEST_SKIP() << "nothing can be mounted";
  rot("disk", kLeaf, 3 * kLeaf);
  rot("d/a", 0);
  const Outcome outcome = run_mounting(R"sh(
    mount -t tmpfs -o size=4M none m; cp -a disk d m/; cat /dev/zero >m/filler || truncate -s -8K m/filler
    image="hopsum-repair m/disk --map map --from good" files="hopsum-repair --manifest list --into m --from backup"
    if $image || $files; then exit 1; fi
    cmp m/disk disk; cmp m/d/a d/a; rm m/filler
    $image; $files; cmp m/disk good; cmp m/d/a good
    $image --undo; $files --undo; cmp m/disk disk; cmp m/d/a d/a

    cp good d/a; mount -t tmpfs none d/usb; echo data >d/usb/f; hopsum -r d -o list --update; cp -r d/usb backup/
    umount d/usb; echo other >d/usb/f
    hopsum-repair --manifest list --from backup --sync --restore-missing || cat d/usb/f)sh");
  EXPECT_THAT(outcome.err, HasSubstr("No space left on device; --save-dir puts the saved bytes elsewhere"));
  EXPECT_THAT(outcome.out, HasSubstr("d/a: NOT REPAIRED: cannot write: No space left on device\n"));
  EXPECT_THAT(outcome.out, HasSubstr("/d/usb/ seems not to be mounted"));
  EXPECT_THAT(outcome.out, ::testing::EndsWith("other\n")) << outcome.err;
}

// With the faults of disk_faults.cpp.
class FaultyRepair : public RepairProgram {
 protected:
  void SetUp() override {
#ifdef __SANITIZE_ADDRESS__
    GTEST_SKIP() << "AddressSanitizer must be loaded first";
#endif
    if (!std::filesystem::exists(library_)) GTEST_SKIP() << "its library is not installed";
  }

  Outcome run_with(const std::string& faults, const std::string& command) const {
    return run(faults + " LD_PRELOAD=" + library_ + " exec " + command);
  }

  size_t below(size_t limit) { return noise_() % limit; }

  // Kills it or fills its disk a few times, and then lets it finish.
  Outcome run_through_faults(const std::string& command, size_t calls, const std::string& settings = "") {
    for (size_t times = below(4); times > 0; --times) {
      const std::string fault = (below(3) == 0 ? " FULL_AT=" : " KILL_AT=") + std::to_string(1 + below(calls));
      Outcome outcome = run_with(settings + fault, command);
      faults_met_ += outcome.status == kKilled || (outcome.out + outcome.err).find("No space") != std::string::npos;
      if (outcome.status == 0) return outcome;
    }
    return run_with(settings, command);
  }

  const std::string library_ = bin_directory() / "../lib/libhopsum-disk-faults.so";
  size_t faults_met_ = 0;
};

size_t rounds_of(size_t usual) {
  const char* more = std::getenv("HOPSUM_REPAIR_ROUNDS");
  return more != nullptr ? std::stoul(more) : usual;
}

TEST_F(FaultyRepair, FailsIfTheDiskLosesAWrite) {
  rot("disk", 2 * kLeaf);
  rot("d/a", 0);
  output_of("cp d/a before");
  for (const std::string& command : {by_map_, by_list_}) {
    const Outcome outcome = run_with("LOSE_AT=17000", command);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.out, HasSubstr("reads back differently"));
  }
  EXPECT_TRUE(are_same("d/a", "before"));
  output_of(by_map_ + "; cmp disk good");
  EXPECT_THAT(run_with("LOSE_AT=17000", by_map_ + " --undo").err, HasSubstr("reads back differently"));
}

TEST_F(FaultyRepair, GoesOnPastBadSectors) {
  const Outcome in_target = run_with("BAD_FILE=disk BAD_AT=17000", by_map_);
  EXPECT_EQ(in_target.status, 0);
  EXPECT_THAT(in_target.out, HasSubstr("repaired at offset 16384, length 8192"));
  EXPECT_THAT(in_target.err, HasSubstr("what could not be read is not saved"));
  output_of(by_map_ + " --undo; cmp disk good");

  rot("disk", kLeaf, 3 * kLeaf);
  EXPECT_THAT(run_with("BAD_FILE=good BAD_AT=17000", by_map_).out,
              ::testing::StartsWith("disk: repaired at offset 8192, length 8192\n"
                                    "disk: repaired at offset 24576, length 8192\n"
                                    "disk: NOT REPAIRED at offset 16384, length 8192"));
  rot("backup/a", 500000);
  EXPECT_THAT(run_with("BAD_FILE=d/a BAD_AT=17000", by_list_).out, HasSubstr("d/a: repaired from several copies"));
  EXPECT_TRUE(are_same("d/a", "good"));
}

TEST_F(FaultyRepair, TakesAnEditAfterAKillForAnEdit) {
  for (const size_t leaf : {1, 5, 9}) rot("disk", leaf * kLeaf);
  const auto time = std::filesystem::last_write_time("disk");
  for (size_t call = 1; std::filesystem::last_write_time("disk") == time; ++call)
    ASSERT_EQ(run_with("rm -f disk.hopsum-*; KILL_AT=" + std::to_string(call), by_map_).status, kKilled);
  scratch_.overwrite("disk", 20 * kLeaf, bytes_of("edit"));
  expect_failure(by_map_, 1, "has been edited since");
  expect_failure(by_map_ + " --undo", 1, "has changed since the repair");
}

TEST_F(FaultyRepair, AlwaysEndsWithTheRightImageOrNamesWhatIsLeft) {
  const size_t rounds = rounds_of(40);
  for (size_t seed = 0; seed < rounds; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    noise_.seed(seed);
    const size_t size = 100 * kLeaf + below(2) * below(kLeaf);
    Bytes good = random_bytes(size, seed);
    std::fill_n(good.begin() + static_cast<long>(below(80 * kLeaf)), 20 * kLeaf, 0);
    for (const char* name : {"good", "one", "two"}) scratch_.write(name, good);
    output_of("rm -f disk*; cp --sparse=always good disk; touch -d '1 hour ago' disk");
    map_of("disk");

    const bool syncs = below(3) == 0, saves = below(6) > 0;
    for (size_t count = 1 + below(syncs ? 9 : 4); count > 0; --count) {
      const size_t offset = below(4) == 0 ? below(2) * (size - 1) : below(size);
      rot("disk", offset, syncs ? 1 + below(9 * kLeaf) : 1);
      for (const char* source : {"one", "two"}) {
        if (below(3) == 0) rot(source, offset);
      }
    }
    if (syncs) std::filesystem::resize_file("disk", below(2 * size));
    const std::string damaged = scratch_.read("disk"), one = scratch_.read("one"), two = scratch_.read("two");
    const auto time = std::filesystem::last_write_time("disk");

    const Outcome outcome = run_through_faults(std::string("hopsum-repair disk --map map --from one --from two") +
                                                   (syncs ? " --sync" : "") + (saves ? "" : " --no-save"),
                                               25);
    // Each chunk is right unless no copy has it. Then it is named, and is as it was.
    const std::string found = scratch_.read("disk");
    std::vector<bool> is_named(size / kLeaf + 1);
    for (std::istringstream lines(outcome.out); lines.good();) {
      std::string line;
      std::getline(lines, line);
      if (!line.starts_with("disk: NOT REPAIRED")) continue;
      const size_t offset = std::stoul(line.substr(line.find("offset") + 7)),
                   end = offset + std::stoul(line.substr(line.find("length") + 7));
      for (size_t at = offset; at < end && at < size; at += kLeaf) is_named[at / kLeaf] = true;
    }
    bool is_whole = true;
    for (size_t at = 0; at < size; at += kLeaf) {
      const auto chunk_of = [&](std::string_view all) {
        return all.substr(std::min(at, all.size()), std::min(kLeaf, size - at));
      };
      const std::string_view right = chunk_of(chars_of(good));
      const bool can_be_had = chunk_of(damaged) == right || chunk_of(one) == right || chunk_of(two) == right ||
                              right.find_first_not_of('\0') == std::string::npos;
      ASSERT_TRUE(chunk_of(found).starts_with(can_be_had ? right : chunk_of(damaged)))
          << at << outcome.out << outcome.err;
      ASSERT_EQ(is_named[at / kLeaf], chunk_of(found) != right) << at << outcome.out << outcome.err;
      is_whole = is_whole && chunk_of(found) == right;
    }
    ASSERT_EQ(outcome.status, is_whole ? 0 : 1) << outcome.out << outcome.err;
    ASSERT_TRUE(!is_whole || found.size() == size);
    ASSERT_TRUE(syncs || std::filesystem::last_write_time("disk") == time);

    if (saves) {
      const Outcome undone = run_through_faults("hopsum-repair disk --undo", 12);
      ASSERT_TRUE(scratch_.read("disk") == damaged) << undone.out << undone.err;
      ASSERT_EQ(std::filesystem::last_write_time("disk"), time);
    }
    ASSERT_THAT(work_files(), ::testing::IsEmpty());
  }
  EXPECT_GT(faults_met_, rounds / 2);
}

TEST_F(FaultyRepair, AlwaysEndsWithTheRightFilesOrNamesWhatIsLeft) {
  const std::vector<std::string> names{"a", "b", "sub/c", "sub/deep/e", "sub/deep/f"};
  const std::string state = "find d ! -type d -printf '%p %i %T@ %m ' -exec cksum {} \\; -o -print | sort";
  const size_t rounds = rounds_of(15);
  for (size_t seed = 0; seed < rounds; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    noise_.seed(seed);
    output_of("rm -rf d good one two list*");
    for (const std::string& name : names) scratch_.write("d/" + name, random_bytes(2000 + below(30000), noise_()));
    output_of(
        "chmod 750 d/sub/deep; find d -type f -exec touch -d '1 hour ago' {} +; for x in good one two; do cp -a d $x; "
        "done");
    update();

    std::set<std::string> lost;
    const bool loses_folder = below(2) == 0;
    for (const std::string& name : names) {
      const size_t fate = loses_folder && name.starts_with("sub/deep") ? 3 : below(3);
      if (fate == 1) rot("d/" + name, 1000);
      if (fate == 2) scratch_.overwrite("d/" + name, 1000, bytes_of("an edit"));
      const size_t sources = below(5);
      if (sources >= 2) rot("one/" + name, sources == 4 ? 1000 : 0, 9);
      if (sources >= 3) rot("two/" + name, sources == 4 ? 1000 : 1999, 9);
      if (sources == 4 && fate != 0) lost.insert(name);
    }
    if (loses_folder) std::filesystem::remove_all("d/sub/deep");
    const std::string before = output_of(state), settings = below(3) == 0 ? "NO_LINKS=1" : "";

    const Outcome outcome = run_through_faults(
        "hopsum-repair --manifest list --from one --from two --sync --restore-missing", 60, settings);
    ASSERT_EQ(outcome.status, lost.empty() ? 0 : 1) << outcome.out << outcome.err;
    for (const std::string& name : names) {
      ASSERT_EQ(are_same("d/" + name, "good/" + name), !lost.contains(name)) << name << outcome.out;
      ASSERT_EQ(outcome.out.find("d/" + name + ": NOT REPAIRED") != std::string::npos, lost.contains(name)) << name;
    }
    ASSERT_TRUE(!std::filesystem::exists("d/sub/deep") || (status_of("d/sub/deep").st_mode & 0777) == 0750);
    const Outcome undone = run_through_faults("hopsum-repair --manifest list --undo", 12, settings);
    ASSERT_EQ(output_of(state), before) << outcome.out << undone.out << undone.err;
    ASSERT_THAT(work_files(), ::testing::IsEmpty());
  }
  EXPECT_GT(faults_met_, rounds / 2);
}

}  // namespace
}  // namespace hopsum::test
