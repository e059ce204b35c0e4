#include "input/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <random>

namespace hopsum {
namespace {

constexpr uint64_t kLargeFileSize = uint64_t{64} << 20;
constexpr int kPipeSize = 1 << 20;

// Others have reported holes where there was data; OpenZFS did.
bool reports_holes_truly(int descriptor) {
  constexpr int64_t kXfsMagic = 0x58465342;
  struct statfs system{};
  if (fstatfs(descriptor, &system) != 0) return false;
  const int64_t type = system.f_type;
  return type == EXT4_SUPER_MAGIC || type == kXfsMagic || type == BTRFS_SUPER_MAGIC || type == TMPFS_MAGIC;
}

// Samples the page cache. The places vary, since a miss makes the kernel fetch that page.
bool is_cold(int descriptor, uint64_t size) {
  std::mt19937_64 random(std::chrono::steady_clock::now().time_since_epoch().count());
  int misses = 0;
  for (int probe = 0; probe < 8; ++probe) {
    uint8_t byte = 0;
    const iovec into{&byte, 1};
    if (preadv2(descriptor, &into, 1, static_cast<off_t>(random() % size), RWF_NOWAIT) < 0 && errno == EAGAIN) ++misses;
  }
  return misses >= 2;
}

}  // namespace

FileVersion FileVersion::of(const struct stat& status) {
  // Unsigned, so that a time past the year 2262 wraps around.
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

bool FileVersion::was_settled_at(int64_t now_ns) const {
  // Round times come from file systems with a coarse clock: 10 ms on exFAT, and up to 2 s on others.
  const auto tick = [](int64_t time) {
    return time % 1'000'000'000 == 0 ? 2'000'000'000 : time % 1'000'000 == 0 ? 10'000'000 : 0;
  };
  return modified_ns < now_ns - tick(modified_ns) && changed_ns < now_ns - tick(changed_ns);
}

int64_t file_clock_ns() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

std::shared_ptr<File> File::open(const std::string& path) {
  if (path.find('\0') != std::string::npos) throw Error(ErrorKind::kInvalidArgument, "the name holds a zero byte");
  return std::make_shared<File>(Descriptor(check_system(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY))));
}

std::shared_ptr<File> File::standard_input() {
  return std::make_shared<File>(Descriptor(check_system(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3))));
}

std::shared_ptr<File> File::open_regular(const std::string& path) {
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK;
  auto file = std::make_shared<File>(Descriptor(check_system(::open(path.c_str(), kFlags))));
  if (!file->is_regular()) throw Error(ErrorKind::kChanged, "it is no longer a regular file");
  return file;
}

File::File(Descriptor descriptor) : descriptor_(std::move(descriptor)) {
  struct stat status{};
  check_system(fstat(descriptor_.get(), &status));
  if (S_ISDIR(status.st_mode)) throw system_error(EISDIR);
  mode_ = status.st_mode;
  disk_ = is_block_device() ? status.st_rdev : status.st_dev;
  version_ = FileVersion::of(status);
  may_have_holes_ = is_regular() && status.st_blocks * 512 < status.st_size;
  if (S_ISFIFO(mode_)) fcntl(descriptor_.get(), F_SETPIPE_SZ, kPipeSize);  // only a matter of speed
}

// The flag is shared with whoever else has this file open as standard input.
File::~File() {
  if (direct_) fcntl(descriptor_.get(), F_SETFL, fcntl(descriptor_.get(), F_GETFL) & ~O_DIRECT);
}

std::optional<uint64_t> File::prepare_ranges(Caching caching) {
  const int descriptor = descriptor_.get();
  // Standard input may have been read in part already.
  if (!(is_regular() || is_block_device()) || lseek(descriptor, 0, SEEK_CUR) != 0) return std::nullopt;
  uint64_t size = version_.size;
  if (is_block_device()) {
    size = check_system(lseek(descriptor, 0, SEEK_END));
  } else {
    // An unreadable last sector says nothing about the size, and is reported when its turn comes.
    uint8_t last[2];
    const ssize_t count = pread(descriptor, last, 2, size == 0 ? 0 : static_cast<off_t>(size - 1));
    if (count != (size == 0 ? 0 : 1) && !(count < 0 && errno == EIO && size > 0)) return std::nullopt;
  }

  trusts_holes_ = may_have_holes_ && reports_holes_truly(descriptor);
  if (caching == Caching::kDirect && !enable_direct()) throw system_error(errno, "cannot bypass the page cache");
  const bool from_disk = direct_ || (size > kPipeSize && is_cold(descriptor, size));
  if (caching == Caching::kDirectWhenCold && from_disk && size >= kLargeFileSize) enable_direct();
  prefers_order_ = from_disk && is_spinning_disk(disk_);
  return size;
}

bool File::enable_direct() {
  direct_ = fcntl(descriptor_.get(), F_SETFL, fcntl(descriptor_.get(), F_GETFL) | O_DIRECT) == 0;
  return direct_;
}

size_t File::read_next(MutableBytes into, std::optional<size_t> expected_end) {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = ::read(descriptor_.get(), into.data() + done, into.size() - done);
    if (count == 0) break;
    if (count > 0) {
      done += count;
      if (done == expected_end) break;
    } else if (errno == EAGAIN && !is_regular()) {
      pollfd readable{descriptor_.get(), POLLIN, 0};
      poll(&readable, 1, -1);
    } else if (errno != EINTR) {
      throw system_error(errno);
    }
  }
  return done;
}

void File::seek_to_end() { lseek(descriptor_.get(), 0, SEEK_END); }

void File::check_unchanged() const {
  if (!is_regular()) return;
  struct stat status{};
  check_system(fstat(descriptor_.get(), &status));
  if (FileVersion::of(status) != version_) throw file_changed();
}

size_t File::read_at(uint64_t offset, MutableBytes into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count =
        pread(descriptor_.get(), into.data() + done, into.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    done += check_system(count);
    if (count == 0 || (direct_ && done % 512 != 0)) break;
  }
  return done;
}

void File::read(uint64_t offset, MutableBytes into) const {
  if (!direct_ || (offset | into.size() | reinterpret_cast<uintptr_t>(into.data())) % kPageSize == 0) {
    if (read_at(offset, into) < into.size()) throw file_changed();
    return;
  }
  const size_t lead = offset % kPageSize;
  const Buffer aligned((lead + into.size() + kPageSize - 1) / kPageSize * kPageSize);
  if (read_at(offset - lead, aligned.bytes()) < lead + into.size()) throw file_changed();
  std::copy_n(aligned.data() + lead, into.size(), into.data());
}

Extent File::extent_at(uint64_t offset) const {
  if (!trusts_holes_) return {};
  const off_t data = lseek(descriptor_.get(), static_cast<off_t>(offset), SEEK_DATA);
  if (data < 0) return {.is_hole = errno == ENXIO};
  if (static_cast<uint64_t>(data) > offset) return {true, static_cast<uint64_t>(data)};
  const off_t hole = lseek(descriptor_.get(), data, SEEK_HOLE);
  return hole > data ? Extent{false, static_cast<uint64_t>(hole)} : Extent{};
}

bool is_spinning_disk(dev_t disk) {
  const std::string device = "/sys/dev/block/" + std::to_string(major(disk)) + ":" + std::to_string(minor(disk));
  // A partition's queue is its parent's.
  for (const char* attribute : {"/queue/rotational", "/../queue/rotational"}) {
    if (int spins = 0; std::ifstream(device + attribute) >> spins) return spins != 0;
  }
  return false;
}

Bytes read_whole(File& file, size_t limit) {
  const auto too_long = [&] {
    return Error(ErrorKind::kLimit, "it is over the limit of " + std::to_string(limit) + " bytes");
  };
  if (file.is_regular() && file.version().size > limit) throw too_long();
  Bytes bytes(file.is_regular() ? file.version().size + 1 : kPageSize);
  size_t size = file.read_next(bytes);
  while (size == bytes.size() && size <= limit) {
    bytes.resize(std::min(2 * size + kPageSize, limit + 1));
    size += file.read_next(MutableBytes(bytes).subspan(size));
  }
  if (size > limit) throw too_long();
  file.check_unchanged();
  bytes.resize(size);
  return bytes;
}

}  // namespace hopsum
