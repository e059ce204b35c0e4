#include "input/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "input/mounts.h"
#include "input/page_cache.h"

namespace hopsum {
namespace {

constexpr int kPipeSize = 1 << 20;
constexpr int kStopCheckMs = 100;

// Reads until `into` is full or `wanted` bytes have come, and throws if the file ends before that. False if a direct
// read was refused.
bool read_at(int descriptor, uint64_t offset, MutableBytes into, size_t wanted, bool is_direct) {
  for (size_t done = 0; done < wanted;) {
    const ssize_t count = pread(descriptor, into.data() + done, into.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0 && errno == EINVAL && is_direct) return false;
    done += check_system(count);
    if (done < wanted && (count == 0 || (is_direct && done % 512 != 0))) throw file_changed();
  }
  return true;
}

}  // namespace

std::shared_ptr<Source> open_file(const std::string& path, Caching caching) {
  return File::open(path, NameOrigin::kGiven, caching);
}

std::shared_ptr<File> File::open(const std::string& path, NameOrigin origin, Caching caching, const FileSystem& files) {
  // Not blocking, in case a FIFO has taken the file's place.
  const int flags = origin == NameOrigin::kGiven   ? 0
                    : origin == NameOrigin::kFound ? O_NONBLOCK | O_NOFOLLOW
                                                   : O_NONBLOCK;
  auto file = std::make_shared<File>(files.open(path, O_RDONLY | O_NOCTTY | flags), caching);
  if (origin != NameOrigin::kGiven && !file->is_regular())
    throw Error(ErrorKind::kChanged, "it is no longer a regular file");
  return file;
}

std::shared_ptr<File> File::standard_input(Caching caching) {
  auto file = std::make_shared<File>(Descriptor(check_system(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3))), caching);
  file->is_standard_input_ = true;
  file->start_ = std::max<off_t>(0, lseek(STDIN_FILENO, 0, SEEK_CUR));
  return file;
}

std::shared_ptr<File> File::borrowed(Descriptor descriptor) {
  const int flags = check_system(fcntl(descriptor.get(), F_GETFL));
  struct stat status{};
  check_system(fstat(descriptor.get(), &status));
  const int access = flags & (O_ACCMODE | O_PATH);
  if ((access != O_RDONLY && access != O_RDWR) || !(S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)))
    throw Error(ErrorKind::kInvalidArgument,
                "a descriptor must be of a regular file or a block device, and open for reading");
  auto file =
      std::make_shared<File>(std::move(descriptor), (flags & O_DIRECT) != 0 ? Caching::kDirect : Caching::kAuto);
  file->is_borrowed_ = true;
  return file;
}

File::File(Descriptor descriptor, Caching caching) : descriptor_(std::move(descriptor)), caching_(caching) {
  struct stat status{};
  check_system(fstat(descriptor_.get(), &status));
  if (S_ISDIR(status.st_mode)) throw system_error(EISDIR);
  mode_ = status.st_mode;
  disk_ = is_block_device() ? status.st_rdev : status.st_dev;
  version_ = Version::of(status);
  allocated_bytes_ = status.st_blocks * 512;
  may_have_holes_ = is_regular() && allocated_bytes_ < version_.size();
  if (S_ISFIFO(mode_)) fcntl(descriptor_.get(), F_SETPIPE_SZ, kPipeSize);  // only a matter of speed
}

// Other processes may share standard input's flags and offset, so they are left as a plain reader would leave them.
File::~File() {
  if (is_standard_input_ && layout_.size) lseek(descriptor_.get(), 0, SEEK_END);
  if (layout_.is_direct && !is_borrowed_)
    fcntl(descriptor_.get(), F_SETFL, fcntl(descriptor_.get(), F_GETFL) & ~O_DIRECT);
}

const File::Layout& File::layout() const {
  std::call_once(has_layout_, [&] {
    const std::optional<uint64_t> size = true_size();
    if (!size) return;
    const int descriptor = descriptor_.get();
    layout_.size = *size - std::min(*size, start_);
    layout_.trusts_holes = may_have_holes_ && has_trusted_holes(descriptor);
    if (caching_ != Caching::kAuto) direct_alignment_ = direct_read_alignment(descriptor, is_block_device());
    layout_.is_direct = caching_ != Caching::kAuto && direct_alignment_ > 0 &&
                        (is_borrowed_ || fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_DIRECT) == 0);
    if (is_standard_input_) lseek(descriptor, 0, SEEK_END);
  });
  if (caching_ == Caching::kDirect && layout_.size && !layout_.is_direct)
    throw Error(ErrorKind::kIo, "cannot bypass the page cache: its file system has no direct I/O");
  return layout_;
}

std::optional<uint64_t> File::true_size() const {
  if (is_block_device()) return check_system(lseek(descriptor_.get(), 0, SEEK_END));
  if (!is_regular()) return std::nullopt;
  // Only file systems with no disk of their own, such as /proc, misstate sizes. Elsewhere the test would cost a seek.
  const uint64_t size = version_.size();
  if (major(disk_) != 0 || (is_borrowed_ && caching_ == Caching::kDirect)) return size;
  // On a remote mount the test would fetch the file's end first, so `check_ends_at` does it when the reading gets
  // there.
  if (size > kPageSize && is_remote()) return size;
  // An unreadable last sector says nothing about the size, and is reported when its turn comes.
  uint8_t last[2];
  const ssize_t count = pread(descriptor_.get(), last, 2, size == 0 ? 0 : static_cast<off_t>(size - 1));
  const bool is_true = count == (size == 0 ? 0 : 1) || (count < 0 && errno == EIO && size > 0);
  return is_true ? std::optional(size) : std::nullopt;
}

// Such mounts have no device of their own, so other files are spared the question.
bool File::is_remote() const {
  std::call_once(knows_mount_,
                 [&] { is_remote_ = is_regular() && major(disk_) == 0 && is_on_remote_mount(descriptor_.get()); });
  return is_remote_;
}

// Throws if a read has reached the stated end of a remote file, and the file goes on.
void File::check_ends_at(uint64_t offset) const {
  if (start_ + offset != version_.size() || is_direct() || !is_remote()) return;
  if (uint8_t more = 0; pread(descriptor_.get(), &more, 1, static_cast<off_t>(version_.size())) <= 0) return;
  check_unchanged();
  throw Error(ErrorKind::kIo, "it is longer than its stated size; hash it through a pipe");
}

// Cached parts are read through the first descriptor, so direct reads need a second. Negative if there can be none.
int File::direct_descriptor() const {
  if (is_direct()) return descriptor_.get();
  if (is_borrowed_) return -1;
  std::call_once(has_direct_twin_, [&] {
    direct_alignment_ = direct_read_alignment(descriptor_.get(), is_block_device());
    if (direct_alignment_ == 0) return;
    const std::string name = "/proc/thread-self/fd/" + std::to_string(descriptor_.get());
    direct_twin_ = Descriptor(::open(name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_DIRECT));
  });
  return direct_twin_.get();
}

void File::read(uint64_t offset, MutableBytes into) const {
  if (is_direct()) {
    const Buffer room(into.size() + 2 * kPageSize);
    std::ranges::copy(read_uncached(offset, into.size(), room.bytes()), into.begin());
  } else {
    read_at(descriptor_.get(), start_ + offset, into, into.size(), false);
    check_ends_at(offset + into.size());
  }
}

ByteView File::read_uncached(uint64_t offset, size_t size, MutableBytes room) const {
  if (const int direct = direct_descriptor(); direct >= 0) {
    const size_t lead = (start_ + offset) % direct_alignment_, span = round_up(lead + size, direct_alignment_);
    // The room suits an alignment of one page. For a larger one, the bytes may have to be copied into it.
    const bool fits = span <= room.size() && reinterpret_cast<uintptr_t>(room.data()) % direct_alignment_ == 0;
    const Buffer aligned = fits ? Buffer() : Buffer(span, direct_alignment_);
    if (read_at(direct, start_ + offset - lead, fits ? room.first(span) : aligned.bytes(), lead + size, true)) {
      check_ends_at(offset + size);
      if (!fits) std::copy_n(aligned.data() + lead, size, room.data());
      return room.subspan(fits ? lead : 0, size);
    }
  }
  if (caching_ == Caching::kDirect) throw system_error(EINVAL, "cannot bypass the page cache");
  // Some file systems take the flag, and then refuse the read.
  if (is_direct()) fcntl(descriptor_.get(), F_SETFL, fcntl(descriptor_.get(), F_GETFL) & ~O_DIRECT);
  read_at(descriptor_.get(), start_ + offset, room.first(size), size, false);
  check_ends_at(offset + size);
  return room.first(size);
}

size_t File::read_next(MutableBytes into, const std::atomic<bool>* stop) {
  if (is_direct()) {
    into = into.first(std::min<uint64_t>(into.size(), *size() - position_));
    read(std::exchange(position_, position_ + into.size()), into);
    return into.size();
  }
  // If the caller asks for one byte more than the stated size and gets exactly that size, the file has ended. Knowing
  // that saves a system call for each small file.
  const bool tests_size = is_regular() && position_ == 0 && into.size() == version_.size() + 1;
  size_t done = 0;
  for (bool must_poll = stop != nullptr; done < into.size() && (stop == nullptr || !*stop);) {
    pollfd readable{descriptor_.get(), POLLIN, 0};
    if (must_poll && !is_regular() && poll(&readable, 1, kStopCheckMs) <= 0) continue;
    const ssize_t count = ::read(descriptor_.get(), into.data() + done, into.size() - done);
    if (count > 0) {
      done += count;
      position_ += count;
      if (tests_size && done == version_.size()) break;
    } else if (count == 0) {
      break;
    } else if (errno == EAGAIN && !is_regular()) {
      must_poll = true;
    } else if (errno != EINTR) {
      throw system_error(errno);
    }
  }
  return done;
}

void File::check_unchanged() const {
  if (!is_regular()) return;
  struct stat status{};
  check_system(fstat(descriptor_.get(), &status));
  if (Version::of(status) != version_) throw file_changed();
}

Extent File::extent_at(uint64_t offset) const {
  if (!may_have_holes_ || !layout().trusts_holes) return {};
  const auto place = static_cast<off_t>(start_ + offset);
  const off_t data = lseek(descriptor_.get(), place, SEEK_DATA);
  const bool is_last_hole = data < 0 && errno == ENXIO;
  const off_t end = data == place ? lseek(descriptor_.get(), data, SEEK_HOLE) : data;
  if (is_standard_input_) lseek(descriptor_.get(), 0, SEEK_END);
  return end > place ? Extent{data > place, end - start_} : Extent{.is_hole = is_last_hole};
}

bool File::is_cached(uint64_t offset, uint64_t size) const {
  if (caching_ != Caching::kAuto) return false;
  return is_remote() ? is_surely_cached(descriptor_.get(), start_ + offset, size)
                     : seems_cached(descriptor_.get(), disk_, start_ + offset, size);
}

void File::prefetch(uint64_t offset, uint64_t size) const {
  if (is_remote() || is_cached(offset, size)) return;
  // The kernel cuts a request short at its own limit on reading ahead, which may be this low.
  constexpr uint64_t kStep = uint64_t{128} << 10;
  for (uint64_t done = 0; done < size; done += kStep) {
    posix_fadvise(descriptor_.get(), static_cast<off_t>(start_ + offset + done),
                  static_cast<off_t>(std::min(kStep, size - done)), POSIX_FADV_WILLNEED);
  }
}

Bytes read_whole(File& file, size_t limit) {
  const auto too_long = [&] {
    return Error(ErrorKind::kLimit, "it is over the limit of " + std::to_string(limit) + " bytes");
  };
  if (file.is_regular() && file.version().size() > limit) throw too_long();
  Bytes bytes(file.is_regular() ? file.version().size() + 1 : kPageSize);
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
