#include "input/version.h"

#include <fcntl.h>

#include <algorithm>
#include <ctime>

#include "input/file_system.h"

namespace hopsum {

std::optional<FileId> FileId::of(const std::string& path) {
  return path == "-" ? of(STDIN_FILENO) : of(FileSystem::of_this_process().try_open(path, O_PATH).get());
}

std::optional<FileId> FileId::of(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? std::optional(FileId{status.st_dev, status.st_ino}) : std::nullopt;
}

Version Version::of(const struct stat& status) {
  // Unsigned, so that a time past the year 2262 wraps around.
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return Version({status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim),
                  nanoseconds(status.st_ctim)});
}

bool Version::was_settled_at(int64_t now_ns) const {
  // Round times come from file systems with a coarse clock: 10 ms on exFAT, and up to 2 s on others.
  const auto tick = [](int64_t time) {
    return time % 1'000'000'000 == 0 ? 2'000'000'000 : time % 1'000'000 == 0 ? 10'000'000 : 0;
  };
  return stamp_.modified_ns < now_ns - tick(stamp_.modified_ns) && stamp_.changed_ns < now_ns - tick(stamp_.changed_ns);
}

bool Version::looks_unedited_since(const Version& earlier) const {
  // Archives and other file systems round times to one of these, and FAT to two seconds.
  const auto resolution = [](int64_t time) -> int64_t {
    for (const int64_t unit : {1'000'000'000, 10'000'000, 1'000'000, 1000, 100}) {
      if (time % unit == 0) return unit;
    }
    return 1;
  };
  const int64_t now = stamp_.modified_ns, then = earlier.stamp_.modified_ns;
  const int64_t unit = now % 2'000'000'000 == 0 ? 2'000'000'000 : resolution(now);
  const uint64_t distance = static_cast<uint64_t>(std::max(now, then)) - static_cast<uint64_t>(std::min(now, then));
  return size() == earlier.size() &&
         (now == then || (resolution(now) > resolution(then) && std::cmp_less(distance, unit)));
}

int64_t file_clock_ns() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace hopsum
