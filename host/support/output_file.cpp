#include "support/output_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <cstdio>
#include <filesystem>

#include "hopsum/remedies.h"
#include "support/url.h"

namespace hopsum {
namespace {

constexpr const char* kAccessList = "system.posix_acl_access";

Error exists(const std::string& path) {
  return {ErrorKind::kInvalidArgument, path + ": it exists", remedy::kOverwrite};
}

// The real name of what is to be written, so that a link to it stays a link.
std::string checked_target(const std::string& path, bool may_replace) {
  require_local(path);
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return path;
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw Error(ErrorKind::kIo, path + ": it is not a regular file, so it is never written over");
  }
  if (!may_replace) throw exists(path);
  return std::filesystem::is_symlink(path) ? std::filesystem::canonical(path).string() : path;
}

// What replaces a private file is private too.
mode_t mode_to_replace(const std::string& path, mode_t mode) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? (status.st_mode & mode) | 0600 : mode;
}

// Whether the group of `output_group`, and all others, have the permission `bit` on this file or folder.
mode_t classes_allowed(const std::string& path, mode_t bit, gid_t output_group) {
  const struct stat status = FileSystem::of_this_process().status(path);
  // An access list may deny anyone anything.
  if (getxattr(path.c_str(), kAccessList, nullptr, 0) > 0) return 0;
  const bool group = (status.st_mode & bit << 3) != 0, others = (status.st_mode & bit) != 0;
  if (status.st_gid != output_group) return group && others ? 077 : 0;
  return (group ? 070 : 0) | (others ? 07 : 0);
}

}  // namespace

int rename_to_new_name(const char* from, const char* to) {
  const int result = renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
  if (result == 0 || errno == EEXIST) return result;
  // NFS lacks that flag, but refuses a link in the same way.
  if (link(from, to) == 0) {
    unlink(from);
    return 0;
  }
  // FUSE over an object store may have neither, which leaves a moment in which a new file would be replaced.
  struct stat status{};
  if (lstat(to, &status) == 0) errno = EEXIST;
  return errno == ENOENT ? rename(from, to) : -1;
}

void take_permissions_of(const std::string& path, int descriptor, mode_t limit) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return;
  // Only root may give a file away. With another group, the old group's permissions would open it to strangers.
  const bool has_group =
      fchown(descriptor, status.st_uid, status.st_gid) == 0 || fchown(descriptor, -1, status.st_gid) == 0;
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(path.c_str(), kAccessList, list.data(), list.size());
  size > 0 ? fsetxattr(descriptor, kAccessList, list.data(), size, 0) : fremovexattr(descriptor, kAccessList);
  const mode_t group_bits = has_group ? 070 : (status.st_mode & 07) << 3;
  fchmod(descriptor, status.st_mode & (limit | 0711) & (0707 | group_bits));
}

OutputFile::OutputFile(const std::string& path, bool may_replace, mode_t mode, const WorkKind& kind)
    : path_(checked_target(path, may_replace)),
      mode_(mode),
      replaced_(FileId::of(path_ == "-" ? "./-" : path_)),
      work_(path_, kind, mode_to_replace(path_, mode)) {
  if (replaced_) fchmod(work_.descriptor(), mode_to_replace(path_, mode));
}

void OutputFile::check_is_not(const std::string& input) {
  work_.check_is_not(input);
  if (replaced_ && FileId::of(input) == replaced_)
    throw Error(ErrorKind::kIo, path_ + ": it is also an input, so it is never written over");
}

void OutputFile::commit(bool durable) {
  if (replaces()) take_permissions_of(path_, work_.descriptor(), mode_);
  if ((durable || replaces()) && fdatasync(work_.descriptor()) != 0) throw system_error(errno, path_);
  const char* from = work_.path().c_str();
  if ((replaces() ? rename(from, path_.c_str()) : rename_to_new_name(from, path_.c_str())) != 0)
    throw errno == EEXIST ? exists(path_) : system_error(errno, path_);
  work_.keep();
}

mode_t mode_no_more_open_than(const std::string& input, const std::string& output) {
  if (is_url(input)) return 0600;
  try {
    const FileSystem& files = FileSystem::of_this_process();
    const std::string real = real_path(input == "-" ? "/dev/stdin" : input);
    const std::string beside = with_slash(real_path(output.substr(0, output.rfind('/') + 1) + "."));
    const struct stat folder = files.status(beside);
    const gid_t group = output.ends_with('/') || (folder.st_mode & S_ISGID) != 0 ? folder.st_gid : getegid();
    mode_t mode = files.status(real).st_mode;
    // Listing a folder, changing it and entering it are rights of their own.
    mode &= !S_ISDIR(mode)
                ? classes_allowed(real, S_IROTH, group) & 066
                : (classes_allowed(real, S_IROTH, group) & 044) | (classes_allowed(real, S_IWOTH, group) & 022) |
                      (classes_allowed(real, S_IXOTH, group) & 011);
    // A closed folder guards what is in it, unless it guards the output too.
    for (std::string above = real; mode != 0 && !beside.starts_with(above.erase(above.rfind('/')) + '/');)
      mode &= classes_allowed(above, S_IXOTH, group);
    return mode | 0600;
  } catch (const Error&) {
    return 0600;
  }
}

}  // namespace hopsum
