#include "repair/in_use.h"

#include <mntent.h>

#include <filesystem>
#include <fstream>
#include <memory>

#include "image/qemu_locks.h"

namespace hopsum::mend {
namespace {

void check_behind_no_loop_device(const std::optional<FileId>& file) {
  std::error_code no_sysfs;
  for (const auto& device : std::filesystem::directory_iterator("/sys/block", no_sysfs)) {
    std::string backing;
    if (!std::getline(std::ifstream(device.path() / "loop/backing_file"), backing) || FileId::of(backing) != file)
      continue;
    throw Error(ErrorKind::kIo, "it is mounted or in use, through /dev/" + device.path().filename().string());
  }
}

// EROFS and FUSE programs mount a file with no loop device.
void check_not_mounted(const std::optional<FileId>& file) {
  const std::unique_ptr<FILE, int (*)(FILE*)> mounts(setmntent("/proc/thread-self/mounts", "re"), endmntent);
  std::string line(size_t{16} << 10, '\0');
  for (mntent mount{}; mounts && getmntent_r(mounts.get(), &mount, line.data(), static_cast<int>(line.size()));) {
    if (mount.mnt_fsname[0] == '/' && FileId::of(mount.mnt_fsname) == file)
      throw Error(ErrorKind::kIo, std::string("it is mounted on ") + mount.mnt_dir);
  }
}

}  // namespace

void check_not_in_use(int descriptor, bool keeps_out) {
  check_behind_no_loop_device(FileId::of(descriptor));
  check_not_mounted(FileId::of(descriptor));
  check_qemu_has_no_lock(descriptor, keeps_out);
}

}  // namespace hopsum::mend
