// Preloaded, it counts the calls that change a disk, and brings on the faults that these variables ask for:
//
//   KILL_AT=N      the Nth call kills the process; a write is first done in part
//   FULL_AT=N      from the Nth call on, the disk is full; a write is first done in part
//   LOSE_AT=OFFSET each write that covers this offset is acknowledged, but that byte is wrong
//   BAD_FILE=PATH  with BAD_AT=OFFSET: reading that byte fails, until it has been written
//   NO_LINKS=1     there are no hard links
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string>

namespace {

constexpr long kNever = 1L << 62;

long setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::strtol(value, nullptr, 10) : kNever;
}

std::atomic<long> calls = 0;
std::atomic<bool> is_remapped = false;

// `part` does what a torn call does.
template <class Whole, class Part>
long change(bool needs_room, Whole whole, Part part) {
  const long number = ++calls;
  if (number == setting("KILL_AT") || (number == setting("FULL_AT") && needs_room)) {
    const long done = part();
    if (number == setting("KILL_AT")) kill(getpid(), SIGKILL);
    if (done > 0 && number == setting("FULL_AT")) return done;
  }
  while (number >= setting("KILL_AT")) pause();
  if (number < setting("FULL_AT") || !needs_room) return whole();
  errno = ENOSPC;
  return -1;
}

template <class... Arguments>
int call(bool needs_room, long number, Arguments... arguments) {
  return static_cast<int>(change(needs_room, [&] { return syscall(number, arguments...); }, [] { return 0L; }));
}

bool covers(const char* name, off_t offset, size_t size) {
  return setting(name) >= offset && setting(name) < offset + static_cast<off_t>(size);
}

bool hits_bad_sector(int file, off_t offset, size_t size) {
  struct stat bad{}, own{};
  return covers("BAD_AT", offset, size) && stat(std::getenv("BAD_FILE"), &bad) == 0 && fstat(file, &own) == 0 &&
         bad.st_ino == own.st_ino && !is_remapped;
}

constexpr int kHere = -100;  // AT_FDCWD

}  // namespace

extern "C" {

ssize_t pwrite(int file, const void* data, size_t size, off_t offset) {
  std::string bytes(static_cast<const char*>(data), size);
  if (covers("LOSE_AT", offset, size)) bytes[setting("LOSE_AT") - offset] ^= 1;
  if (hits_bad_sector(file, offset, size)) is_remapped = true;
  const auto put = [&](size_t count) { return syscall(SYS_pwrite64, file, bytes.data(), count, offset); };
  const off_t torn = (offset + static_cast<off_t>(size) / 2) / 512 * 512;
  return change(true, [&] { return put(size); }, [&] { return torn > offset ? put(torn - offset) : 0; });
}

ssize_t write(int file, const void* data, size_t size) {
  const auto put = [&](size_t count) { return syscall(SYS_write, file, data, count); };
  return file <= STDERR_FILENO ? put(size) : change(true, [&] { return put(size); }, [&] { return put(size / 2); });
}

ssize_t pread(int file, void* into, size_t size, off_t offset) {
  if (!hits_bad_sector(file, offset, size)) return syscall(SYS_pread64, file, into, size, offset);
  errno = EIO;
  return -1;
}

int link(const char* from, const char* to) {
  errno = EPERM;
  return std::getenv("NO_LINKS") != nullptr ? -1 : call(true, SYS_linkat, kHere, from, kHere, to, 0);
}

// A kill loses nothing that was written, so a real sync would only take time.
int fsync(int /*file*/) { return call(false, SYS_getpid) < 0 ? -1 : 0; }
int fdatasync(int file) { return fsync(file); }

int ftruncate(int file, off_t size) { return call(false, SYS_ftruncate, file, size); }
int fallocate(int file, int mode, off_t offset, off_t size) {
  return call(true, SYS_fallocate, file, mode, offset, size);
}
int futimens(int file, const timespec* times) { return call(false, SYS_utimensat, file, nullptr, times, 0); }
int fchmod(int file, mode_t mode) { return call(false, SYS_fchmod, file, mode); }
int mkdir(const char* path, mode_t mode) { return call(true, SYS_mkdirat, kHere, path, mode); }
int unlink(const char* path) { return call(false, SYS_unlinkat, kHere, path, 0); }
int rename(const char* from, const char* to) { return call(true, SYS_renameat2, kHere, from, kHere, to, 0); }
int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  return call(true, SYS_renameat2, from_folder, from, to_folder, to, flags);
}
}
