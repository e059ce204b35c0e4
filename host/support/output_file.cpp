#include "support/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>

namespace hopsum {
namespace {

Error exists(const std::string& path) { return {ErrorKind::kIo, path + ": it exists; use --force to replace it"}; }

// The real name of what is to be written, so that a link to it stays a link.
std::string checked_target(const std::string& path, bool may_replace) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return path;
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw Error(ErrorKind::kIo, path + ": it is not a regular file, so it is never written over");
  }
  if (!may_replace) throw exists(path);
  return std::filesystem::is_symlink(path) ? std::filesystem::canonical(path).string() : path;
}

}  // namespace

std::optional<FileId> FileId::of(const std::string& path) {
  if (path == "-") return of(STDIN_FILENO);
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(FileId{status.st_dev, status.st_ino}) : std::nullopt;
}

std::optional<FileId> FileId::of(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? std::optional(FileId{status.st_dev, status.st_ino}) : std::nullopt;
}

WorkFile::WorkFile(std::string path, mode_t mode)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, mode)) {
  if (!descriptor_) throw system_error(errno, path_);
  struct stat status{};
  check_system(fstat(descriptor(), &status));
  if (!S_ISREG(status.st_mode) || status.st_nlink > 1)
    throw Error(ErrorKind::kIo, path_ + ": it is in the way, and is not hopsum's");
  // The other run may also have just renamed or removed it.
  if ((flock(descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
      FileId::of(path_) != FileId::of(descriptor())) {
    throw Error(ErrorKind::kIo, path_ + ": another run is writing it");
  }
}

WorkFile::~WorkFile() {
  if (!kept_) unlink(path_.c_str());
}

OutputFile::OutputFile(const std::string& path, bool may_replace, mode_t mode)
    : path_(checked_target(path, may_replace)),
      replaced_(FileId::of(path_ == "-" ? "./-" : path_)),
      work_(path_ + kPartSuffix, mode) {
  // What replaces a private file is private too.
  struct stat status{};
  if (stat(path_.c_str(), &status) == 0) fchmod(work_.descriptor(), (status.st_mode & mode) | 0600);
}

void OutputFile::check_is_not(const std::string& input) {
  if (FileId::of(input) == FileId::of(work_.descriptor())) {
    work_.keep();
    throw Error(ErrorKind::kIo, work_.path() + ": it is also an input, so it is never written over");
  }
  if (replaced_ && FileId::of(input) == replaced_)
    throw Error(ErrorKind::kIo, path_ + ": it is also an input, so it is never written over");
}

void OutputFile::commit(bool durable) {
  if ((durable || replaces()) && fdatasync(work_.descriptor()) != 0) throw system_error(errno, path_);
  int result = renameat2(AT_FDCWD, work_.path().c_str(), AT_FDCWD, path_.c_str(), replaces() ? 0 : RENAME_NOREPLACE);
  // NFS has no RENAME_NOREPLACE, but a link is refused in the same way.
  if (result != 0 && errno == EINVAL) {
    result = link(work_.path().c_str(), path_.c_str());
    if (result == 0) unlink(work_.path().c_str());
  }
  if (result != 0) throw errno == EEXIST ? exists(path_) : system_error(errno, path_);
  work_.keep();
}

}  // namespace hopsum
