#include "input/mounts.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cstring>

#include "input/buffer.h"

namespace hopsum {
namespace {

// The headers of the oldest systems that hopsum builds on lack these.
constexpr uint32_t kXfs = 0x58465342, kFuse = 0x65735546, kCifs = 0xFF534D42, kSmb2 = 0xFE534D42, kCeph = 0x00C36400,
                   kLustre = 0x0BD00BD0, kGpfs = 0x47504653, kBeeGfs = 0x19830326;
constexpr unsigned kStatxDioAlign = 0x2000;
constexpr size_t kStatxDioAlignOffset = 0x98;  // of stx_dio_mem_align, which stx_dio_offset_align follows

bool has_file_system(int descriptor, std::initializer_list<uint32_t> types) {
  struct statfs system{};
  return fstatfs(descriptor, &system) == 0 && std::ranges::count(types, static_cast<uint32_t>(system.f_type)) > 0;
}

}  // namespace

bool is_on_remote_mount(int descriptor) {
  return has_file_system(descriptor, {kFuse, NFS_SUPER_MAGIC, SMB_SUPER_MAGIC, kCifs, kSmb2, V9FS_MAGIC,
                                      AFS_SUPER_MAGIC, AFS_FS_MAGIC, CODA_SUPER_MAGIC, kCeph, kLustre, kGpfs, kBeeGfs});
}

// Others have reported holes where there was data; OpenZFS did.
bool has_trusted_holes(int descriptor) {
  return has_file_system(descriptor, {EXT4_SUPER_MAGIC, kXfs, BTRFS_SUPER_MAGIC, TMPFS_MAGIC});
}

size_t direct_read_alignment(int descriptor, bool is_block_device) {
  if (int sector_size = 0; is_block_device && ioctl(descriptor, BLKSSZGET, &sector_size) == 0)
    return std::max<size_t>(sector_size, kPageSize);
  struct statx status{};
  if (statx(descriptor, "", AT_EMPTY_PATH, kStatxDioAlign, &status) != 0 || (status.stx_mask & kStatxDioAlign) == 0)
    return kPageSize;  // before Linux 6.1, and on file systems that do not say
  uint32_t alignments[2];
  std::memcpy(alignments, reinterpret_cast<const char*>(&status) + kStatxDioAlignOffset, sizeof alignments);
  return alignments[1] == 0 ? 0 : std::max<size_t>({alignments[0], alignments[1], kPageSize});
}

}  // namespace hopsum
