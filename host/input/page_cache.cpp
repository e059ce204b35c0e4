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

// cachestat(2), whose header is newer than the oldest system that hopsum builds on. It came with Linux 6.5, and answers
// only those who own the file or may write it.
std::optional<bool> ask_the_kernel(int descriptor, uint64_t offset, uint64_t size) {
  constexpr long kCachestat = 451;
  const uint64_t sampled = std::min<uint64_t>(size, 32 * kPageSize);
  const uint64_t range[2] = {offset + size - sampled, sampled};
  uint64_t pages[5] = {};
  if (syscall(kCachestat, descriptor, range, pages, 0) != 0) return std::nullopt;
  return 2 * pages[0] * kPageSize >= sampled;
}

// The place varies, since a miss makes the kernel fetch that page, and the next run would find it.
bool try_one_byte(int descriptor, uint64_t offset, uint64_t size) {
  thread_local std::minstd_rand random(std::chrono::steady_clock::now().time_since_epoch().count());
  const auto place = static_cast<off_t>(offset + random() % size);
  uint8_t byte = 0;
  const iovec into{&byte, 1};
  if (preadv2(descriptor, &into, 1, place, RWF_NOWAIT) >= 0) return true;
  if (errno == EAGAIN) return false;
  // tmpfs, overlayfs, FUSE and NFS cannot say beforehand that they would wait.
  const SleepDetector detector;
  return pread(descriptor, &byte, 1, place) < 0 || !detector.has_slept();
}

}  // namespace

bool seems_cached(int descriptor, dev_t disk, uint64_t offset, uint64_t size) {
  if (size == 0) return true;
  // With no disk of its own, a file system may keep its pages in another's files, as overlayfs does.
  const std::optional<bool> answer = ask_the_kernel(descriptor, offset, size);
  return answer && (*answer || major(disk) != 0) ? *answer : try_one_byte(descriptor, offset, size);
}

}  // namespace hopsum
