#include "input/page_cache.h"

#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <random>

#include "input/buffer.h"
#include "input/readers.h"

namespace hopsum {
namespace {

// Calls cachestat(2) by its number, since the oldest systems that hopsum builds on lack its header. It needs Linux 6.5,
// and works only if the caller owns the file or may write it.
std::optional<uint64_t> count_cached_pages(int descriptor, uint64_t offset, uint64_t size) {
  constexpr long kCachestat = 451;
  const uint64_t range[2] = {offset, size};
  uint64_t pages[5] = {};
  return syscall(kCachestat, descriptor, range, pages, 0) == 0 ? std::optional(pages[0]) : std::nullopt;
}

// The byte is chosen at random, since a miss makes the kernel cache that page, which would mislead the next run.
bool try_one_byte(int descriptor, uint64_t offset, uint64_t size) {
  thread_local std::minstd_rand random(std::chrono::steady_clock::now().time_since_epoch().count());
  const auto place = static_cast<off_t>(offset + random() % size);
  uint8_t byte = 0;
  const iovec into{&byte, 1};
  if (preadv2(descriptor, &into, 1, place, RWF_NOWAIT) >= 0) return true;
  if (errno == EAGAIN) return false;
  // tmpfs and overlayfs do not support RWF_NOWAIT, so read the byte and see whether that had to wait.
  const SleepDetector detector;
  return pread(descriptor, &byte, 1, place) < 0 || !detector.has_slept();
}

}  // namespace

bool seems_cached(int descriptor, dev_t disk, uint64_t offset, uint64_t size) {
  if (size == 0) return true;
  const uint64_t sampled = std::min<uint64_t>(size, 32 * kPageSize);
  const std::optional<uint64_t> pages = count_cached_pages(descriptor, offset + size - sampled, sampled);
  if (pages && 2 * *pages * kPageSize >= sampled) return true;
  // A file system with no disk, such as overlayfs, may cache the pages under another file, so its "no" is not trusted.
  return (!pages || major(disk) == 0) && try_one_byte(descriptor, offset, size);
}

bool is_surely_cached(int descriptor, uint64_t offset, uint64_t size) {
  const uint64_t page_size = sysconf(_SC_PAGESIZE);
  return size == 0 ||
         count_cached_pages(descriptor, offset, size) == (offset + size - 1) / page_size - offset / page_size + 1;
}

}  // namespace hopsum
