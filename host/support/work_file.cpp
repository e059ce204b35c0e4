#include "support/work_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstdio>

#include "support/crc32.h"

namespace hopsum {
namespace {

constexpr size_t kNameChecksumSize = 9;  // with its dash
constexpr size_t kMaxKeptName = 200;     // of the output's, which leaves room for the rest in 255 bytes

std::string checksum_of(std::string_view name) {
  char text[kNameChecksumSize + 1];
  std::snprintf(text, sizeof text, "-%08x", bitwise_crc32(0, bytes_of(name)));
  return text;
}

std::string checked_name(const std::string& output, std::string_view suffix) {
  const size_t start = output.rfind('/') + 1;
  std::string name = output.substr(start);
  if (name.size() > kMaxKeptName) name = "long" + checksum_of(name);
  name += suffix;
  return output.substr(0, start) + name + checksum_of(name);
}

bool starts_with_magic(int descriptor, std::string_view magic) {
  std::string start(magic.size(), '\0');
  return !magic.empty() && pread(descriptor, start.data(), start.size(), 0) == std::ssize(start) && start == magic;
}

bool is_file_with_magic(const std::string& path, std::string_view magic, const FileSystem& files) {
  struct stat status{};
  return fstat(files.try_open(path, O_PATH | O_NOFOLLOW).get(), &status) == 0 && S_ISREG(status.st_mode) &&
         starts_with_magic(files.try_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY).get(), magic);
}

}  // namespace

bool is_work_file(const std::string& path, const FileSystem& files) {
  const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
  const std::string_view stem = name.substr(0, name.size() - std::min(name.size(), kNameChecksumSize));
  return std::ranges::any_of(std::array{kMapPart, kJournalWork, kLeavesWork, kVersionsWork, kSavedWork, kScrubWork},
                             [&](const WorkKind& kind) {
                               return name.ends_with(kind.suffix)
                                          ? is_file_with_magic(path, kind.magic, files)
                                          : stem.ends_with(kind.suffix) && name.ends_with(checksum_of(stem));
                             });
}

std::string checked_work_path(const std::string& output, const WorkKind& kind) {
  return checked_name(output, kind.suffix);
}

std::string text_work_path(const std::string& output) { return checked_name(output, kTextPart.suffix); }

std::string lasting_work_path(const std::string& output, const WorkKind& kind) {
  const std::string plain = output + std::string(kind.suffix), checked = checked_name(output, kind.suffix);
  const auto is_free = [](const std::string& path) {
    struct stat status{};
    return lstat(path.c_str(), &status) != 0 && errno == ENOENT;
  };
  const bool has_plain = is_file_with_magic(plain, kind.magic, FileSystem::of_this_process());
  return has_plain || (is_free(plain) && is_free(checked)) ? plain : checked;
}

WorkFile::WorkFile(const std::string& output, const WorkKind& kind, mode_t mode) {
  const std::string plain = output + std::string(kind.suffix);
  struct stat status{};
  // A second name, as a backup by hard links makes, is someone else's.
  const bool has_plain = is_file_with_magic(plain, kind.magic, FileSystem::of_this_process()) &&
                         lstat(plain.c_str(), &status) == 0 && status.st_nlink == 1;
  path_ = has_plain ? plain : checked_name(output, kind.suffix);
  open_and_lock(has_plain ? 0 : O_CREAT, mode);
  check_system(fstat(descriptor(), &status));
  kept_ = status.st_nlink == 1 && starts_with_magic(descriptor(), kind.magic);
  if (kept_) {
    fchmod(descriptor(), status.st_mode & mode);
    return;
  }
  // Made afresh, since whoever could open a leftover may still hold it open.
  unlink(path_.c_str());
  open_and_lock(O_CREAT | O_EXCL, mode);
  if (kind.magic.empty()) return;
  if (pwrite(descriptor(), kind.magic.data(), kind.magic.size(), 0) == std::ssize(kind.magic) &&
      renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, plain.c_str(), RENAME_NOREPLACE) == 0)
    path_ = plain;
}

void WorkFile::open_and_lock(int flags, mode_t mode) {
  const auto taken = [&] { return Error(ErrorKind::kIo, path_ + ": another run is writing it"); };
  descriptor_ = Descriptor(open(path_.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | flags, mode));
  if (!descriptor_) throw errno == EEXIST ? taken() : system_error(errno, path_);
  struct stat status{};
  check_system(fstat(descriptor(), &status));
  if (!S_ISREG(status.st_mode)) throw Error(ErrorKind::kIo, path_ + ": it is in the way, and is not hopsum's");
  // The other run may also have just renamed or removed it.
  if ((flock(descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
      FileId::of(path_) != FileId::of(descriptor()))
    throw taken();
}

WorkFile::~WorkFile() {
  if (!kept_) unlink(path_.c_str());
}

void WorkFile::check_is_not(const std::string& input) {
  if (FileId::of(input) == FileId::of(descriptor()))
    throw Error(ErrorKind::kIo, path_ + ": it is also an input, so it is never written over");
}

}  // namespace hopsum
