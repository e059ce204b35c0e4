#include <fcntl.h>

#include "helpers/qcow2_builder.h"
#include "helpers/repair_jobs.h"
#include "input/descriptor.h"
#include "support/ascii.h"
#include "support/work_file.h"

namespace hopsum::test {
namespace {

using std::filesystem::last_write_time;

// The map is made from `disk`, and `good` is a copy of that.
class ImageRepair : public RepairTest {
 protected:
  static constexpr size_t kSize = 100 * kLeaf + 100;

  ImageRepair() { start_with(random_bytes(kSize)); }

  void start_with(const Bytes& content, const FunctionChoice& function = {}) {
    for (const std::string& name : work_files()) std::filesystem::remove(name);
    scratch_.write("good", content);
    scratch_.write("disk", content);
    last_write_time("disk", last_write_time("disk") - std::chrono::hours(1));
    map_of("disk", function);
  }

  void keep_copy(const std::string& name = "before") { scratch_.write(name, scratch_.read("disk")); }
  std::string undo() { return told({.image = "disk", .undoes = true}); }

  RepairRequest request_{.image = "disk", .map = "map", .sources = {"good"}};
};

TEST_F(ImageRepair, MendsTheFirstChunkALeafAndTheTailAndUndoesThat) {
  EXPECT_EQ(told(request_), "");
  EXPECT_THAT(work_files(), ::testing::IsEmpty());
  const auto time = last_write_time("disk");
  for (const size_t offset : {size_t{5}, 7 * kLeaf, 8 * kLeaf + 1, kSize - 1}) rot("disk", offset);
  keep_copy();
  const std::string ranges = ": 0+8192\n%: 57344+16384\n%: 819200+100\n";
  const auto lines = [&](const char* word) { return replace_all("%" + ranges, {{"%", word}}); };

  request_.dry_run = true;
  EXPECT_EQ(told(request_), lines("repaired") + "failed");
  EXPECT_TRUE(are_same("disk", "before"));
  EXPECT_THAT(work_files(), ::testing::IsEmpty());

  request_.dry_run = false;
  EXPECT_EQ(told(request_), lines("repaired"));
  EXPECT_EQ(repaired_.written_bytes, 3 * kLeaf + 100);
  EXPECT_TRUE(are_same("disk", "good"));
  EXPECT_EQ(last_write_time("disk"), time);
  EXPECT_EQ(status_of(repaired_.saved_path.value()).st_mode & 0777, 0600);
  EXPECT_THAT(digests_under("."), Not(HasSubstr("saved")));

  EXPECT_EQ(told({.image = "disk", .undoes = true, .dry_run = true}), lines("undone"));
  EXPECT_TRUE(are_same("disk", "good"));
  EXPECT_EQ(undo(), lines("undone"));
  EXPECT_TRUE(are_same("disk", "before"));
  EXPECT_EQ(last_write_time("disk"), time);
  EXPECT_THAT(work_files(), ::testing::IsEmpty());
  EXPECT_THAT(undo(), fails_and_tells("nothing to undo"));
}

TEST_F(ImageRepair, SyncsBetweenAnyTwoLengthsAndBack) {
  request_.syncs = true;
  const size_t sizes[] = {0, 700, kLeaf, kLeaf + 1, 3 * kLeaf + 700};
  for (const FunctionChoice& function : {FunctionChoice(), {.algorithm = kKt256, .customization = pattern(9000)}}) {
    request_.function.customization = function.customization;
    for (const size_t size : sizes) {
      start_with(random_bytes(size), function);
      request_.expected = expected_digest(random_bytes(size), function.parameters());
      for (const size_t former : sizes) {
        SCOPED_TRACE(std::to_string(former) + " to " + std::to_string(size));
        scratch_.write("disk", former % 2 == 0 ? random_bytes(former, 2) : random_bytes(former));
        keep_copy();
        EXPECT_THAT(told(request_), Not(HasSubstr("failed")));
        EXPECT_TRUE(are_same("disk", "good"));
        if (!repaired_.saved_path) continue;
        EXPECT_THAT(undo(), Not(HasSubstr("failed")));
        EXPECT_TRUE(are_same("disk", "before"));
      }
    }
  }
}

TEST_F(ImageRepair, OverwritesWhatIsNotDamageOnlyToSync) {
  const auto expect_needs_sync = [&](const std::string& why) {
    keep_copy();
    request_.syncs = false;
    EXPECT_THAT(told(request_), ::testing::AllOf(fails_and_tells(why), HasSubstr("[sync]")));
    EXPECT_TRUE(are_same("disk", "before"));
    request_.syncs = true;
    EXPECT_THAT(told(request_), Not(HasSubstr("failed")));
    EXPECT_TRUE(are_same("disk", "good"));
  };
  rot("disk", kLeaf, 5 * kLeaf);
  EXPECT_EQ(told(request_), "repaired: 8192+40960\n");
  rot("disk", kLeaf, 5 * kLeaf + 1);
  expect_needs_sync("differs in 6 of the 101 chunks");
  // Even where a repair has been, an edit is an edit.
  scratch_.overwrite("disk", kLeaf, bytes_of("edit"));
  expect_needs_sync("has been edited since");
  std::filesystem::resize_file("disk", kSize + 1);
  expect_needs_sync("its length has changed from 819300 to 819301");
  std::filesystem::resize_file("disk", kSize - 1);
  expect_needs_sync("its length has changed");

  // The time of another file says nothing, and it moves on so that backups see the change.
  scratch_.write("replica", scratch_.read("good"));
  rot("replica", kLeaf);
  last_write_time("replica", last_write_time("replica") - std::chrono::hours(9));
  const auto time = last_write_time("replica");
  EXPECT_EQ(told({.image = "replica", .map = "map", .sources = {"good"}}), "repaired: 8192+8192\n");
  EXPECT_GT(last_write_time("replica"), time);
}

TEST_F(ImageRepair, TakesNoSharedZerosForASignOfTheSameImage) {
  // The zeros are written out, so they are no holes.
  const auto thin = [](size_t first, size_t count, uint64_t seed) {
    Bytes bytes(400 * kLeaf + 100);
    std::ranges::copy(random_bytes(count * kLeaf, seed), bytes.begin() + static_cast<long>(first * kLeaf));
    return bytes;
  };
  const auto expect_refused = [&](const Bytes& mapped, const Bytes& other, const std::string& counts) {
    start_with(mapped);
    scratch_.write("other", other);
    output_of("cp other before; cp --sparse=always other holes");
    for (const char* name : {"other", "holes"}) {
      EXPECT_THAT(told({.image = name, .map = "map", .sources = {"good"}}), fails_and_tells("differs in " + counts));
      EXPECT_TRUE(are_same(name, "before"));
    }
  };
  expect_refused(thin(0, 10, 1), thin(0, 10, 2), "10 of the 10 ");
  expect_refused(thin(5, 2, 1), thin(50, 1, 2), "3 of the 3 ");
  expect_refused(thin(0, 0, 1), thin(7, 1, 2), "1 of the 1 ");
  expect_refused(thin(0, 1, 1), thin(0, 6, 1), "5 of the 6 ");
  expect_refused(random_bytes(100, 1), random_bytes(100, 2), "1 of the 1 ");
}

TEST_F(ImageRepair, MendsAFewChunksOfATinyImage) {
  start_with(random_bytes(100));
  rot("disk", 0);
  EXPECT_EQ(told(request_), "repaired: 0+100\n");

  // In another file, the first chunk or the tail is enough to know it by.
  start_with(random_bytes(4 * kLeaf + 100));
  for (const size_t offset : {size_t{0}, kLeaf}) {
    output_of("cp good replica");
    rot("replica", offset, 4 * kLeaf);
    EXPECT_THAT(told({.image = "replica", .map = "map", .sources = {"good"}}), Not(HasSubstr("failed")));
    EXPECT_TRUE(are_same("replica", "good"));
  }
}

TEST_F(ImageRepair, TakesEachLeafFromTheFirstSourceThatHasItAndNamesTheRest) {
  for (const size_t leaf : {3, 4, 5, 99}) rot("disk", leaf * kLeaf);
  keep_copy();
  output_of("cp good one; head -c 500000 good >two");
  for (const size_t leaf : {3, 5}) rot("one", leaf * kLeaf + 9);
  for (const size_t leaf : {4, 5}) rot("two", leaf * kLeaf + 99);
  request_.sources = {"typo", "two", "one"};
  EXPECT_EQ(told(request_),
            "note: typo: No such file or directory\nrepaired: 24576+16384\nrepaired: 811008+8192\n"
            "left: 40960+8192: no source has it\nfailed");
  EXPECT_EQ(scratch_.read("disk").substr(5 * kLeaf, kLeaf), scratch_.read("before").substr(5 * kLeaf, kLeaf));

  // A run that can do nothing adds nothing, and one that finishes the repair keeps what was saved.
  const std::string path = repaired_.saved_path.value(), saved = scratch_.read(path);
  EXPECT_THAT(told(request_), fails_and_tells("left: 40960+8192"));
  EXPECT_EQ(scratch_.read(path).size(), saved.size());
  request_.sources = {"good"};
  EXPECT_EQ(told(request_), "repaired: 40960+8192\n");
  EXPECT_TRUE(scratch_.read(path).starts_with(saved));
  EXPECT_EQ(undo(), "undone: 24576+24576\nundone: 811008+8192\n");
  EXPECT_TRUE(are_same("disk", "before"));
}

TEST_F(ImageRepair, CutsNothingOffWhileAnythingIsLeft) {
  output_of("echo more >>disk; cp disk before; cp disk good");
  rot("disk", kLeaf);
  rot("good", kLeaf);
  request_.syncs = true;
  EXPECT_THAT(told(request_), fails_and_tells("left: 819300+5: it is cut off only once"));
  EXPECT_EQ(status_of("disk").st_size, kSize + 5);
}

TEST_F(ImageRepair, ProvesTheMapFirstEvenIfTheFirstChunkIsDamaged) {
  request_.expected = digest_;
  rot("disk", 0);
  rot("disk", kLeaf);
  keep_copy();
  request_.sources = {"before"};
  EXPECT_THAT(told(request_), fails_and_tells("no copy has its first 8 KiB"));

  // Another image's map, with a source that fits it.
  output_of("cp good forged; cp map true");
  rot("forged", 9 * kLeaf);
  map_of("forged");
  request_.sources = {"forged"};
  EXPECT_THAT(told(request_), fails_and_tells("does not give the expected digest"));
  EXPECT_TRUE(are_same("disk", "before"));

  // A map that is true but for the one value that the digest does not cover.
  output_of("cp good forged; cp good disk");
  rot("forged", 0);
  map_of("forged");
  EXPECT_THAT(told(request_), fails_and_tells("does not give the expected digest"));
  EXPECT_TRUE(are_same("disk", "good"));

  output_of("cp before disk; touch -r true disk");
  request_ = {.image = "before", .map = "true", .expected = request_.expected, .sources = {"good"}};
  EXPECT_EQ(told(request_), "repaired: 0+16384\n");
}

TEST_F(ImageRepair, UndoesNothingIfAnythingHasChangedSince) {
  request_.syncs = true;
  std::filesystem::resize_file("good", kSize + 4 * kLeaf);
  map_of("good");
  rot("disk", kLeaf);
  keep_copy();
  told(request_);
  const std::string saved = repaired_.saved_path.value();
  const auto expect_refused = [&] {
    keep_copy("changed");
    EXPECT_THAT(undo(), fails_and_tells("it has changed since the repair"));
    EXPECT_TRUE(are_same("disk", "changed"));
    scratch_.write("disk", scratch_.read("good"));
  };
  for (const size_t offset : {size_t{0}, kLeaf + 4000, 50 * kLeaf, kSize - 1, kSize + 1, kSize + 3 * kLeaf}) {
    SCOPED_TRACE(offset);
    rot("disk", offset);
    expect_refused();
  }
  output_of("echo >>disk");
  expect_refused();
  const std::string sound = scratch_.read(saved);
  rot(saved, 4000);
  expect_refused();
  // Not even a file that can no longer be undone is dropped.
  rot(saved, 30);
  EXPECT_THAT(undo(), fails_and_tells("nothing to undo"));
  EXPECT_EQ(told(request_), "");
  EXPECT_EQ(scratch_.read(saved).size(), sound.size());
  scratch_.write(saved, sound);
  EXPECT_THAT(undo(), Not(HasSubstr("failed")));
  EXPECT_TRUE(are_same("disk", "before"));
}

TEST_F(ImageRepair, UndoesOneSyncAtATime) {
  request_.syncs = true;
  keep_copy("v1");
  for (const char* version : {"v2", "v3"}) {
    scratch_.write(version, random_bytes(kSize, version[1]));
    map_of(version);
    request_.sources = {version};
    EXPECT_EQ(told(request_), "repaired: 0+819300\n");
  }
  for (const char* version : {"v2", "v1"}) {
    EXPECT_EQ(undo(), "undone: 0+819300\n");
    EXPECT_TRUE(are_same("disk", version));
  }
}

TEST_F(ImageRepair, KeepsHolesAndNeedsNoSourceForThem) {
  output_of("truncate -s 1G good; echo end >>good; : >disk; : >nothing");
  map_of("good");
  request_.syncs = true;
  EXPECT_THAT(told(request_), Not(HasSubstr("failed")));
  const auto blocks = status_of("disk").st_blocks;
  EXPECT_LT(blocks, 2 * kSize / 512);
  EXPECT_LT(status_of(repaired_.saved_path.value()).st_size, kSize / 50);

  scratch_.overwrite("disk", 64 * kMiB, random_bytes(3 * kLeaf));
  request_ = {.image = "disk", .map = "map", .sources = {"nothing"}};
  EXPECT_EQ(told(request_), "repaired: 67108864+24576\n");
  EXPECT_LE(status_of("disk").st_blocks, blocks + 8);

  // The hole that is cut off is not saved, and comes back as a hole.
  scratch_.write("short", scratch_.read("map"));
  map_of("short");
  EXPECT_THAT(told({.image = "disk", .map = "map", .sources = {"short"}, .syncs = true}), HasSubstr("\ncut: "));
  EXPECT_LT(status_of(repaired_.saved_path.value()).st_size, 2 * kSize);
  EXPECT_THAT(undo(), Not(HasSubstr("failed")));
  EXPECT_LE(status_of("disk").st_blocks, blocks + 8);
  EXPECT_EQ(session_.hash_file("disk").digest, session_.hash_file("good").digest);
}

TEST_F(ImageRepair, WorksInSeveralBatches) {
  output_of("yes 123456 | head -c 34M >good || true; truncate -s 20M disk");
  map_of("good");
  request_.syncs = true;
  EXPECT_EQ(told(request_), "repaired: 0+35651584\n");
  EXPECT_EQ(session_.hash_file("disk").digest, digest_);
}

TEST_F(ImageRepair, ReadsQcow2AndPipesButWritesToNeither) {
  const Qcow2Builder image({.size = 40 * kLeaf});
  start_with(image.disk);
  scratch_.write("vm", image.file);
  request_.syncs = true;
  request_.expected = digest_;
  for (const char* source : {"vm", "pipe"}) {
    for (const size_t leaf : {0, 1, 9, 20, 39}) rot("disk", leaf * kLeaf);
    const Process writer(scratch_.path(), "rm -f pipe; mkfifo fifo; mv fifo pipe; cat good >pipe");
    ASSERT_TRUE(eventually([] { return std::filesystem::exists("pipe"); }));
    request_.sources = {source};
    EXPECT_THAT(told(request_), Not(HasSubstr("failed")));
    EXPECT_TRUE(are_same("disk", "good"));
    std::filesystem::remove("pipe");
  }
  output_of("mkfifo pipe; cp good headless.qcow2");
  for (const auto& [target, why] : {std::pair{"vm", "vm: it is a qcow2 image"},
                                    {"headless.qcow2", "it is a qcow2 image"},
                                    {"pipe", "neither a regular file nor a block device"},
                                    {".", "neither a regular file"},
                                    {"map", "it is the map itself"},
                                    {"absent", "absent: No such file"}})
    EXPECT_THAT(told({.image = target, .map = "map", .sources = {"good"}, .syncs = true}), fails_and_tells(why));
}

TEST_F(ImageRepair, RefusesATargetThatQemuHasOpenEvenForReading) {
  rot("disk", kLeaf);
  keep_copy();
  for (const off_t byte : {100, 101, 201}) {
    const Descriptor held(open("disk", O_RDONLY));
    struct flock lock{.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1, .l_pid = 0};
    ASSERT_EQ(fcntl(held.get(), F_OFD_SETLK, &lock), 0);
    EXPECT_THAT(told(request_), fails_and_tells("disk: QEMU has it open"));
    EXPECT_THAT(undo(), fails_and_tells("disk: QEMU has it open"));
  }
  EXPECT_TRUE(are_same("disk", "before"));
}

TEST_F(ImageRepair, StopsIfSomethingElseWritesMeanwhile) {
  rot("disk", kLeaf);
  // The source is opened after the scan, and gives nothing until the edit is made.
  const Process writer(scratch_.path(), "mkfifo f; mv f pipe; { echo edit 1<>disk; cp disk before; cat good; } >pipe");
  ASSERT_TRUE(eventually([] { return std::filesystem::exists("pipe"); }));
  request_.sources = {"pipe"};
  EXPECT_THAT(told(request_), fails_and_tells("something else changed it"));
  EXPECT_TRUE(are_same("disk", "before"));
}

TEST_F(ImageRepair, WritesNothingWithoutASourceOrAPlaceToSave) {
  rot("disk", kLeaf);
  keep_copy();
  const auto expect_refused = [&](const RepairRequest& request, const std::string& why) {
    EXPECT_THAT(told(request), fails_and_tells(why));
    EXPECT_TRUE(are_same("disk", "before"));
  };
  expect_refused({.image = "disk", .map = "map", .sources = {"typo"}}, "typo: No such file");
  expect_refused({.image = "disk", .map = "map", .sources = {"./disk"}}, "it is the target itself");
  expect_refused({.image = "disk", .map = "good", .sources = {"good"}}, "not a hopsum leaf map");
  expect_refused({.image = "disk", .map = "map", .sources = {"good"}, .save_folder = "typo"}, "no such folder");
  expect_refused({.image = "disk", .map = "map"}, "needs a source");
  expect_refused({.image = "disk", .manifest = "list", .sources = {"good"}}, "either an image");

  const std::string saved = checked_work_path("disk", kSavedWork);
  scratch_.write(saved, "mine");
  expect_refused(request_, "it is in the way");
  output_of("rm " + saved + "; ln -s good " + saved);
  expect_refused(request_, "symbolic link");
  if (run("rm " + saved + "; : >" + saved + "; chown 12345 " + saved).status == 0)
    expect_refused(request_, "belongs to another user");
}

TEST_F(ImageRepair, SavesElsewhereOrNotAtAll) {
  output_of("mkdir saves other");
  rot("disk", kLeaf);
  keep_copy();
  output_of("cp disk other/disk");
  for (const char* target : {"disk", "other/disk"})
    told({.image = target, .map = "map", .sources = {"good"}, .save_folder = "saves"});
  EXPECT_THAT(work_files(), ::testing::ElementsAre(HasSubstr("saves/disk."), HasSubstr("saves/disk.")));
  for (const char* target : {"disk", "other/disk"}) {
    EXPECT_EQ(told({.image = target, .save_folder = "saves", .undoes = true}), "undone: 8192+8192\n");
    EXPECT_TRUE(are_same(target, "before"));
  }
  request_.saves = false;
  EXPECT_EQ(told(request_), "repaired: 8192+8192\n");
  EXPECT_THAT(work_files(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace hopsum::test
