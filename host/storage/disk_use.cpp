#include "storage/disk_use.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

#include "input/buffer.h"

namespace hopsum {
namespace {

constexpr int64_t kXfs = 0x58465342, kZfs = 0x2FC12FC1, kExfat = 0x2011BAB0, kNtfs3 = 0x7366746E,
                  kBcachefs = 0xCA451A4E;
constexpr std::array<int64_t, 12> kStoreTheirOwnFiles{EXT4_SUPER_MAGIC,
                                                      TMPFS_MAGIC,
                                                      BTRFS_SUPER_MAGIC,
                                                      F2FS_SUPER_MAGIC,
                                                      MSDOS_SUPER_MAGIC,
                                                      SQUASHFS_MAGIC,
                                                      ISOFS_SUPER_MAGIC,
                                                      kXfs,
                                                      kZfs,
                                                      kExfat,
                                                      kNtfs3,
                                                      kBcachefs};

// Of the first `size` bytes, those in extents of its own. Nothing if the file system does not say.
std::optional<uint64_t> unshared_bytes(int descriptor, uint64_t size) {
  constexpr unsigned kExtents = 64;
  const Buffer room(sizeof(fiemap) + kExtents * sizeof(fiemap_extent));
  auto* map = reinterpret_cast<fiemap*>(room.data());
  uint64_t bytes = 0;
  for (uint64_t offset = 0; offset < size;) {
    std::ranges::fill(room.bytes(), 0);
    map->fm_start = offset;
    map->fm_length = size - offset;
    map->fm_extent_count = kExtents;
    if (ioctl(descriptor, FS_IOC_FIEMAP, map) != 0) return std::nullopt;
    for (const fiemap_extent& extent : std::span(&map->fm_extents[0], map->fm_mapped_extents)) {
      const uint64_t begin = std::max<uint64_t>(offset, extent.fe_logical);
      offset = std::max(begin, std::min<uint64_t>(size, extent.fe_logical + extent.fe_length));
      if ((extent.fe_flags & FIEMAP_EXTENT_SHARED) == 0) bytes += offset - begin;
    }
    if (map->fm_mapped_extents < kExtents) break;
  }
  return bytes;
}

}  // namespace

DiskUse DiskUse::of(const std::string& path, const FileSystem& files) {
  const Descriptor handle = files.try_open(path, O_PATH);
  struct stat status{};
  struct statfs system{};
  if (fstat(handle.get(), &status) != 0 || fstatfs(handle.get(), &system) != 0 || !S_ISREG(status.st_mode)) return {};
  uint64_t bytes = status.st_nlink > 1 ? 0 : std::min<uint64_t>(status.st_size, status.st_blocks * 512);
  if (bytes > 0 && system.f_type != EXT4_SUPER_MAGIC && system.f_type != TMPFS_MAGIC) {
    const Descriptor file = files.try_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    bytes = std::min(bytes, unshared_bytes(file.get(), status.st_size).value_or(bytes));
  }
  return {bytes, std::ranges::count(kStoreTheirOwnFiles, system.f_type) == 0};
}

bool is_on_a_view(int descriptor) {
  struct statfs system{};
  return fstatfs(descriptor, &system) != 0 || std::ranges::count(kStoreTheirOwnFiles, system.f_type) == 0;
}

}  // namespace hopsum
