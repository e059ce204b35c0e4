#include "storage/write_watch.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

namespace hopsum {

Version WriteWatch::watch(const Opened& file) {
  const int descriptor = file.source->location().descriptor;
  if (descriptor < 0 || file.version.size() == 0) return file.version;
  const FileSystemState state = state_of(descriptor, file.version.file().device);
  // A page is write-protected as soon as it starts for the disk, so there is no need to wait for it.
  const bool is_clean =
      state.flushes_each_file
          ? sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) == 0
          : state.flushed_ns != 0 && file.version.was_settled_at(state.flushed_ns);
  return is_clean ? file.version : file.version.untrusted();
}

// sync_file_range does not reach through a stacked file system, and fdatasync would flush the disk's cache for each
// file.
WriteWatch::FileSystemState WriteWatch::state_of(int descriptor, uint64_t device) {
  constexpr int64_t kXfsMagic = 0x58465342;
  const std::lock_guard lock(mutex_);
  const auto [known, is_new] = states_.try_emplace(device);
  FileSystemState& state = known->second;
  struct statfs system{};
  if (!is_new || fstatfs(descriptor, &system) != 0) return state;
  const int64_t type = system.f_type, now_ns = file_clock_ns();
  // These keep files in memory alone, so their pages are never clean.
  if (type == TMPFS_MAGIC || type == RAMFS_MAGIC || type == HUGETLBFS_MAGIC) return state;
  state.flushes_each_file = type == EXT4_SUPER_MAGIC || type == kXfsMagic;
  if (!state.flushes_each_file && syncfs(descriptor) == 0) state.flushed_ns = now_ns;
  return state;
}

}  // namespace hopsum
