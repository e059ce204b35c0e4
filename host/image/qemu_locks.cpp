#include "image/qemu_locks.h"

#include <fcntl.h>

namespace hopsum {
namespace {

// QEMU holds a read lock on the first of these bytes while it may write a file. It does not start to write one while
// anyone holds a lock on the second.
constexpr off_t kWritingByte = 101, kNoWritersByte = 201;

// Each permission that QEMU has, or does not share, is a lock on one of these bytes.
constexpr off_t kFirstLockByte = 100, kLockBytes = 200;

// Returns the type that the system answers with. Where locking fails, QEMU cannot hold a lock either.
int lock_bytes(int descriptor, int command, short type, off_t start, off_t count) {
  struct flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = count, .l_pid = 0};
  return fcntl(descriptor, command, &lock) == 0 ? lock.l_type : F_UNLCK;
}

class LockAwareFile : public Source {
 public:
  explicit LockAwareFile(const Opened& file)
      : file_(file.source), bars_writers_(file.version_of_content() == Version()) {
    if (bars_writers_) lock_byte(F_OFD_SETLK, F_RDLCK, kNoWritersByte);
  }
  ~LockAwareFile() override {
    if (bars_writers_) lock_byte(F_OFD_SETLK, F_UNLCK, kNoWritersByte);
  }

  void check_no_writer() const {
    if (lock_byte(F_OFD_GETLK, F_WRLCK, kWritingByte) == F_UNLCK) return;
    throw Error(ErrorKind::kChanged,
                "QEMU has it open for writing, or another program has locked it; stop the guest, or give it a new "
                "overlay to write to");
  }

  void check_unchanged() const override {
    check_no_writer();
    file_->check_unchanged();
  }

  std::optional<uint64_t> size() const override { return file_->size(); }
  void read(uint64_t offset, MutableBytes into) const override { file_->read(offset, into); }
  Extent extent_at(uint64_t offset) const override { return file_->extent_at(offset); }
  bool is_cached(uint64_t offset, uint64_t size) const override { return file_->is_cached(offset, size); }
  ByteView read_uncached(uint64_t offset, size_t size, MutableBytes room) const override {
    return file_->read_uncached(offset, size, room);
  }
  uint64_t disk() const override { return file_->disk(); }
  Location location() const override { return file_->location(); }

 private:
  int lock_byte(int command, short type, off_t byte) const {
    return lock_bytes(file_->location().descriptor, command, type, byte, 1);
  }

  const std::shared_ptr<const Source> file_;

  // A writer that comes and goes changes a regular file's times, so a guest need not be kept from starting. A device
  // has no such times.
  const bool bars_writers_;
};

}  // namespace

Opened honour_qemu_locks(Opened file) {
  if (!file.source->size() || file.source->disk() == kNetworkDisk) return file;
  const auto source = std::make_shared<LockAwareFile>(file);
  source->check_no_writer();
  file.source = source;
  return file;
}

// It locks before it looks, as QEMU does, so that of two who start together at least one sees the other.
void check_qemu_has_no_lock(int descriptor, bool keeps_out) {
  if (keeps_out) lock_bytes(descriptor, F_OFD_SETLK, F_RDLCK, kFirstLockByte, kLockBytes);
  if (lock_bytes(descriptor, F_OFD_GETLK, F_WRLCK, kFirstLockByte, kLockBytes) != F_UNLCK)
    throw Error(ErrorKind::kIo, "QEMU has it open, or another program has locked it");
}

}  // namespace hopsum
