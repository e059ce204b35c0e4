#include <fcntl.h>

#include "helpers/map_jobs.h"
#include "helpers/qcow2_builder.h"
#include "image/image.h"
#include "image/qcow2_file.h"

namespace hopsum::test {
namespace {

const Qcow2Layout kLayouts[] = {{.size = 101 * 1536, .cluster_bits = 9},
                                {.size = 200 * kKiB, .version = 2, .cluster_bits = 12},
                                {.size = 301 * 512, .is_zstd = true},
                                {.size = 400 * kKiB, .has_subclusters = true}};

class Qcow2 : public MapJobs {
 protected:
  Qcow2() { view_.format = ImageFormat::kQcow2; }

  std::shared_ptr<Image> open(const std::string& name, std::vector<std::string> allowed = {},
                              Caching caching = Caching::kAuto) {
    for (std::string& path : allowed) path = scratch_.path(path);
    return open_image(session_, scratch_.path(name), NameOrigin::kGiven, caching, {ImageFormat::kQcow2, allowed});
  }

  static Bytes digest_of(const std::shared_ptr<Image>& image) {
    return image->hash({}, nullptr, nullptr).digest.first(32);
  }

  Bytes write_overlay(const std::string& name, const std::string& backing, const std::string& format,
                      const Bytes& below = {}) {
    const Qcow2Builder image({.backing = backing, .backing_format = format}, 1, below);
    scratch_.write(name, image.file);
    return hash(image.disk);
  }
};

TEST_F(Qcow2, ChainsOfAnyLayoutsAndSizesGiveTheGuestsDisk) {
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 24; ++trial) {
    Bytes disk = random_bytes(random() % (300 * kKiB), trial);
    std::string name = "raw";
    scratch_.write(name, disk);
    for (int depth = 0; depth < 3; ++depth) {
      Qcow2Layout layout = kLayouts[random() % 4];
      if (trial == 0) layout.size *= 16;  // many slices
      layout.backing = std::exchange(name, "layer" + std::to_string(depth));
      layout.backing_format = depth == 0 ? "raw" : "qcow2";
      const Qcow2Builder image(layout, random(), disk);
      const std::string path = scratch_.write(name, image.file);
      if (trial % 4 == 0) evict(path);
      const std::shared_ptr<Image> opened = open(name);
      ASSERT_EQ(digest_of(opened), hash(image.disk)) << trial << " " << depth;
      EXPECT_EQ(opened->layers.size(), depth + 2);

      disk.resize(image.disk.size());
      for (const ByteRange range : opened->overlay())
        std::copy_n(&image.disk[range.offset], range.length, &disk[range.offset]);
      ASSERT_TRUE(disk == image.disk) << "a change lies outside the overlay";

      const ByteRange part{random() % 50'000, 1 + random() % 100'000};
      opened->narrow_to(part);
      EXPECT_EQ(digest_of(opened), hash(ByteView(disk).subspan(part.offset, part.length)));
    }
  }
}

TEST_F(Qcow2, WhatCannotBeReadIsRefusedByName) {
  struct Edit {
    size_t offset, size;
    uint64_t value;
    const char* words;
  };
  const Qcow2Builder sound({.size = 101 * 1536, .cluster_bits = 9});
  const uint64_t table = sound.file[517] << 16 | sound.file[518] << 8;
  for (const Edit& edit : {Edit{0, 1, 0, "not a qcow2 image"},
                           {4, 4, 1, "qcow version 1"},
                           {20, 4, 40, "cluster size"},
                           {24, 8, uint64_t{1} << 62, "limit of 64 TiB"},
                           {24, 8, uint64_t{1} << 30, "L1 table is too small"},
                           {32, 4, 2, "encrypted"},
                           {36, 4, UINT32_MAX, "over 32 MiB"},
                           {40, 8, uint64_t{1} << 63, "past the end"},
                           {72, 8, 2, "marked it as corrupt"},
                           {72, 8, 4, "does not name one"},
                           {72, 8, 16, "smaller than a sector"},
                           {72, 8, 1 << 9, "unknown incompatible feature 9"},
                           {100, 4, 1 << 30, "impossible length"},
                           {104, 1, 7, "compression type 7"},
                           {104, 1, 1, "disagree"},
                           {520, 8, table, "share an L2 table"},
                           {520, 8, uint64_t{1} << 50, "L2 table at offset"},
                           {table, 8, uint64_t{1} << 50, "cluster at offset"},
                           {table, 8, uint64_t{1} << 62, "does not decompress"}}) {
    Bytes file = sound.file;
    put_big_endian(file, edit.offset, edit.size, edit.value);
    scratch_.write("image", file);
    EXPECT_THAT([&] { digest_of(open("image")); }, fails_with(edit.words));
  }
  Bytes dirty = sound.file;
  put_big_endian(dirty, 72, 8, 1);
  scratch_.write("image", dirty);
  EXPECT_EQ(digest_of(open("image")), hash(sound.disk));
}

TEST_F(Qcow2, ABackingFileIsInTheImagesFolderOrIsNamed) {
  const Bytes secret = random_bytes(100 * kKiB);
  for (const char* name : {"vm-other/secret", "vm/below/base"}) scratch_.write(name, secret);
  std::filesystem::create_symlink("../vm-other/secret", scratch_.path("vm/link"));
  std::filesystem::create_symlink("vm/image", scratch_.path("alias"));
  ASSERT_EQ(mkfifo(scratch_.path("vm/fifo").c_str(), 0600), 0);
  const Bytes expected = write_overlay("vm/image", "below/base", "raw", secret);
  EXPECT_EQ(digest_of(open("vm/image")), expected);

  for (const std::string& name : {std::string("../vm-other/secret"), {"link"}, scratch_.path("vm-other/secret")}) {
    write_overlay("vm/image", name, "raw", secret);
    EXPECT_THAT([&] { open("vm/image"); }, fails_with("outside the image's folder")) << name;
    EXPECT_THAT([&] { open("vm/image", {"vm/below"}); }, fails_with("outside the image's folder")) << name;
    for (const char* allowed : {"vm-other", "vm/link"}) EXPECT_EQ(digest_of(open("vm/image", {allowed})), expected);
  }
  write_overlay("vm/image", "vm-other/secret", "raw");
  EXPECT_THAT([&] { open("alias"); }, fails_with("outside the image's folder"));

  write_overlay("vm/second", "image", "qcow2");
  for (const auto& [name, format, words] : {std::array{"fifo", "raw", "not a regular file"},
                                            {"below", "raw", "not a regular file"},
                                            {"missing", "raw", "No such file"},
                                            {"file:base", "raw", "protocol"},
                                            {"below/base", "vmdk", "the format vmdk"},
                                            {"below/base", "qcow2", "base: it is not a qcow2 image"},
                                            {"json:{}", "raw", "protocol"},
                                            {"image", "raw", "loop"},
                                            {"second", "qcow2", "loop"}}) {
    write_overlay("vm/image", name, format);
    EXPECT_THAT([&] { open("vm/image"); }, fails_with(words)) << name;
  }
}

TEST_F(Qcow2, ARawBackingFileIsNeverTakenForQcow2) {
  const Bytes guest_wrote = Qcow2Builder({.backing = "secret", .backing_format = "raw"}).file;
  scratch_.write("base", guest_wrote);
  const Bytes expected = write_overlay("image", "base", "raw", guest_wrote);
  const std::shared_ptr<Image> image = open("image");
  EXPECT_EQ(digest_of(image), expected);
  scratch_.overwrite("base", guest_wrote.size(), bytes_of("more"));
  EXPECT_THAT([&] { digest_of(image); }, fails_with("base: the file changed"));
}

TEST_F(Qcow2, AnOverlayTakesOnlyTheMapOfItsBackingFileAsTheGuestSeesIt) {
  const Bytes base = random_bytes(2 * kMiB);
  const Qcow2Builder middle({.size = 2 * kMiB, .backing = "base", .backing_format = "raw"}, 2, base);
  const Qcow2Builder top({.size = 2 * kMiB, .backing = "middle", .backing_format = "qcow2"}, 3, middle.disk);
  scratch_.write("base", base);
  for (const char* name : {"middle", "copy"}) scratch_.write(name, middle.file);
  scratch_.write("top", top.file);
  const Bytes expected = hash(top.disk);
  const auto with_map_of = [&](const std::string& name, const ImageView& view) {
    write_map(session_, {{scratch_.path(name), view}, output("map")}, *this);
    return [&] { return update("top", "map").output.first(32); };
  };
  EXPECT_THAT(with_map_of("middle", {}), fails_with("another image format"));
  EXPECT_THAT(with_map_of("base", {}), fails_with("not the map of its backing file"));
  EXPECT_EQ(update("middle", "map").output.first(32), hash(middle.disk));
  EXPECT_THAT(with_map_of("copy", view_), fails_with("copy needs its own map, so write the map again"));
  EXPECT_THAT(with_map_of("middle", {ImageFormat::kQcow2, {}, ByteRange{0, kKiB}}), fails_with("a range"));
  EXPECT_EQ(with_map_of("middle", view_)(), expected);
  EXPECT_THAT([&] { write("top", "base"); }, fails_with("also an input"));

  // A change of owner alone leaves the choice to the sample.
  const std::string path = scratch_.path("base");
  EXPECT_EQ(notes_, "");
  ASSERT_EQ(chown(path.c_str(), getuid(), getgid()), 0);
  EXPECT_EQ(update("top", "map").output.first(32), expected);
  EXPECT_THAT(notes_, ::testing::HasSubstr("a sample of its data decides"));
  const auto modified = std::filesystem::last_write_time(path);
  std::filesystem::last_write_time(scratch_.overwrite("base", 0, random_bytes(base.size(), 2)), modified);
  EXPECT_THAT([&] { update("top", "map"); }, fails_with("not among the changes"));

  scratch_.overwrite("base", 0, base);
  EXPECT_THAT([&] { update("top", "map"); }, fails_with("has changed since"));
}

TEST_F(Qcow2, ABackingFileWithNoRecordedFormatIsReadWhereThatIsSafe) {
  const Bytes raw = random_bytes(100 * kKiB);
  const Qcow2Builder plain({}, 5);
  scratch_.write("raw", raw);
  scratch_.write("plain", plain.file);
  for (const auto& [name, disk] :
       {std::pair<std::string, Bytes>{"raw", raw}, {"plain", plain.disk}, {"file:" + scratch_.path("raw"), raw}}) {
    const Bytes expected = write_overlay("image", name, "", disk);
    EXPECT_EQ(digest_of(open("image")), expected) << name;
  }
  write_overlay("image", "base", "");
  write_overlay("base", "raw", "raw");
  EXPECT_THAT([&] { open("image"); }, fails_with("no format is recorded for it, and it names another file"));
  for (const std::string& start :
       {std::string("KDMV"), {"# Disk DescriptorFile"}, std::string(64, ' ') + "\x7F\x10\xDA\xBE"}) {
    scratch_.write("base", start);
    EXPECT_THAT([&] { open("image"); }, fails_with("neither raw nor qcow2")) << start;
  }
}

TEST_F(Qcow2, AFileMayEndWithinItsLastClusterButNotBeforeIt) {
  constexpr size_t kCluster = 16 * kKiB;
  // The header, the L1 table, an L2 table, and the data of the disk's second cluster.
  Bytes file = Qcow2Builder({.size = 2 * kCluster}).file;
  file.resize(2 * kCluster);
  file.resize(3 * kCluster);
  file.resize(4 * kCluster, 7);
  put_big_endian(file, kCluster, 8, 2 * kCluster);
  put_big_endian(file, 2 * kCluster + 8, 8, 3 * kCluster);
  for (const size_t kept : {size_t{1}, size_t{512}, kChunkSize + 1, kCluster}) {
    scratch_.write("image", ByteView(file).first(3 * kCluster + kept));
    Bytes disk(2 * kCluster);
    std::fill_n(&disk[kCluster], kept, 7);
    EXPECT_EQ(digest_of(open("image")), hash(disk)) << kept;
  }
  for (const size_t size : {3 * kCluster, 2 * kCluster + 16, 2 * kCluster, kCluster}) {
    scratch_.write("image", ByteView(file).first(size));
    EXPECT_THAT([&] { digest_of(open("image")); }, fails_with("is it cut short?")) << size;
  }
  put_big_endian(file, 2 * kCluster + 8, 8, 1);
  scratch_.write("image", ByteView(file).first(2 * kCluster + 16));
  EXPECT_EQ(digest_of(open("image")), hash(Bytes(2 * kCluster)));
}

// Locks these bytes of a file, as QEMU does, until the descriptor is closed.
Descriptor lock_bytes(const std::string& path, std::initializer_list<off_t> bytes) {
  Descriptor file(check_system(::open(path.c_str(), O_RDONLY)));
  for (const off_t byte : bytes) {
    struct flock lock{F_RDLCK, SEEK_SET, byte, 1, 0};
    check_system(fcntl(file.get(), F_OFD_SETLK, &lock));
  }
  return file;
}

TEST_F(Qcow2, GetsNoVerdictWhileQemuMayWriteAnyLayer) {
  const Bytes base = random_bytes(100 * kKiB);
  scratch_.write("base", base);
  const Bytes expected = write_overlay("top", "base", "raw", base);
  write("top", "map");
  for (const char* name : {"top", "base"}) {
    const Descriptor reader = lock_bytes(scratch_.path(name), {100, 201, 203});
    const std::shared_ptr<Image> opened_earlier = open("top");
    EXPECT_EQ(digest_of(opened_earlier), expected);
    const Descriptor writer = lock_bytes(scratch_.path(name), {100, 101});
    EXPECT_THAT([&] { digest_of(opened_earlier); }, fails_with("open for writing")) << name;
    EXPECT_THAT([&] { check("top", "map"); }, fails_with("open for writing")) << name;
    EXPECT_THAT([&] { write("top", "other"); }, fails_with("open for writing")) << name;
  }
  const Descriptor writer = lock_bytes(scratch_.path("base"), {100, 101});
  view_.format = ImageFormat::kRaw;
  EXPECT_THAT([&] { write("base", "other"); }, fails_with("open for writing"));
  view_.format.reset();
  EXPECT_EQ(write("base", "other"), hash(base));
}

// A damaged file is read to its end or refused with an Error, and is never read outside its bounds.
TEST(Qcow2Parser, SurvivesFuzzing) {
  struct Bounded : Source {
    std::optional<uint64_t> size() const override { return bytes.size(); }
    void read(uint64_t offset, MutableBytes into) const override {
      if (offset > bytes.size() || into.size() > bytes.size() - offset) throw std::logic_error("out of bounds");
      std::copy_n(bytes.data() + offset, into.size(), into.data());
    }
    Bytes bytes;
  };
  const auto read_all = [](const std::shared_ptr<Bounded>& file) {
    const Qcow2File image(file);
    Bytes cluster(image.cluster_size());
    for (uint64_t offset = 0; offset < image.disk_size();) {
      const Qcow2File::Run run = image.run_at(offset, UINT64_MAX);
      if (run.size == 0 || run.size > image.disk_size() - offset) throw std::logic_error("a run of the wrong size");
      if (run.kind == Qcow2File::Run::Kind::kData) file->read(run.place + run.size - 1, {cluster.data(), 1});
      if (run.kind == Qcow2File::Run::Kind::kCompressed) image.decompress(offset, cluster);
      offset += run.size;
    }
  };
  std::mt19937_64 random(5);
  int refused = 0, read = 0;
  for (Qcow2Layout layout : kLayouts) {
    layout.backing = "base";
    layout.backing_format = "raw";
    const Bytes sound = Qcow2Builder(layout).file;
    const size_t cluster = size_t{1} << layout.cluster_bits;
    const auto file = std::make_shared<Bounded>();
    for (int trial = 0; trial < 1500; ++trial) {
      file->bytes = sound;
      for (uint64_t edits = 1 + random() % 3; edits > 0; --edits) {
        const size_t places[] = {random() % 170, cluster + random() % 40, 2 * cluster + random() % 200,
                                 random() % (sound.size() - 8)};
        const size_t place = places[random() % 4], size = size_t{1} << random() % 4;
        const uint64_t values[] = {random(), uint64_t{1} << random() % 64, UINT64_MAX, random() % 32,
                                   random() % sound.size() / cluster * cluster};
        put_big_endian(file->bytes, place / size * size, size, values[random() % 5]);
      }
      if (trial % 10 == 0) file->bytes.resize(random() % (trial % 20 == 0 ? 200 : sound.size()));
      try {
        read_all(file);
        ++read;
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(read, 600);
  EXPECT_GT(refused, 600);
}

}  // namespace
}  // namespace hopsum::test
