#include "calls/roots.h"

#include <fcntl.h>

#include <algorithm>

#include "support/work_file.h"

namespace hopsum::server {
namespace {

namespace fs = std::filesystem;

// Not blocking, in case a FIFO has taken the file's place since it was looked at.
constexpr int kReadFlags = O_RDONLY | O_NONBLOCK | O_NOCTTY;

// openat2(2), whose header is newer than the oldest system that hopsum builds on. Empty if the path leads out.
Descriptor open_beneath(const Descriptor& folder, const fs::path& path, int flags) {
  constexpr long kOpenat2 = 437;
  constexpr uint64_t kNoMagicLinks = 0x02, kBeneath = 0x08;
  const struct {
    uint64_t flags, mode, resolve;
  } how{static_cast<uint64_t>(flags | O_CLOEXEC), 0, kBeneath | kNoMagicLinks};
  for (int attempt = 0;; ++attempt) {
    Descriptor opened(static_cast<int>(syscall(kOpenat2, folder.get(), path.c_str(), &how, sizeof how)));
    if (opened || errno == EXDEV) return opened;
    if (errno == ENOSYS) throw Error(ErrorKind::kUnavailable, "roots need openat2, which came with Linux 5.6");
    if (errno != EAGAIN || attempt == 16) throw system_error(errno);  // EAGAIN: a rename raced with ".."
  }
}

struct stat status_of(const Descriptor& descriptor) {
  struct stat status{};
  check_system(fstat(descriptor.get(), &status));
  return status;
}

std::optional<fs::path> relative_to(const fs::path& root, const fs::path& path) {
  auto [in_root, in_path] = std::mismatch(root.begin(), root.end(), path.begin(), path.end());
  if (in_root != root.end()) return std::nullopt;
  fs::path rest = ".";
  for (; in_path != path.end(); ++in_path) rest /= *in_path;
  return rest;
}

}  // namespace

Roots::Roots(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    const auto handle = std::make_shared<Descriptor>(::open(path.c_str(), O_PATH | O_CLOEXEC));
    if (!*handle) throw system_error(errno, "--root " + path);
    const mode_t mode = status_of(*handle).st_mode;
    if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISBLK(mode)) {
      throw Error(ErrorKind::kInvalidArgument, "--root " + path + ": a root is a folder, a file or a block device");
    }
    if (S_ISDIR(mode)) open_beneath(*handle, ".", O_PATH);

    // Clients may know a root by the name that it was given, or by its real one.
    fs::path given = fs::absolute(path).lexically_normal();
    if (!given.has_filename()) given = given.parent_path();
    roots_.push_back({fs::canonical(path), handle, S_ISDIR(mode)});
    std::error_code unknown;
    if (fs::equivalent(given, path, unknown) || given == fs::absolute(path))
      roots_.push_back({given, handle, S_ISDIR(mode)});
  }
  // A block device that is a root may lie in a folder that is one too.
  std::ranges::stable_sort(roots_, {}, &Root::is_folder);
}

std::shared_ptr<File> Roots::open(const std::string& path) const {
  if (roots_.empty()) throw Error(ErrorKind::kPermissionDenied, "this daemon reads no files: it has no --root");
  if (!path.starts_with('/') || path.find('\0') != std::string::npos || path.size() > 4096) {
    throw Error(ErrorKind::kInvalidArgument, "a path is absolute, has no zero byte, and is at most 4096 bytes");
  }
  for (const Root& root : roots_) {
    const std::optional<fs::path> rest = relative_to(root.name, path);
    if (!rest) continue;
    if (!root.is_folder && *rest != ".") continue;
    // Otherwise the answer would be for a file that no longer has this name.
    if (FileId::of(root.name) != FileId::of(root.handle->get())) {
      throw Error(ErrorKind::kChanged, "the root has been replaced since the daemon started; restart the daemon");
    }
    if (!root.is_folder) {
      const std::string handle = "/proc/self/fd/" + std::to_string(root.handle->get());
      return std::make_shared<File>(Descriptor(check_system(::open(handle.c_str(), kReadFlags | O_CLOEXEC))));
    }
    // Looked at first, since merely opening a device can have effects.
    const Descriptor handle = open_beneath(*root.handle, *rest, O_PATH);
    if (!handle) continue;
    const mode_t mode = status_of(handle).st_mode;
    if (S_ISDIR(mode)) throw system_error(EISDIR);
    if (S_ISREG(mode)) {
      Descriptor opened = open_beneath(*root.handle, *rest, kReadFlags);
      if (!opened) continue;
      auto file = std::make_shared<File>(std::move(opened));
      if (file->is_regular()) return file;
    }
    throw Error(ErrorKind::kInvalidArgument, "not a regular file; a block device must be named as a root");
  }
  throw Error(ErrorKind::kPermissionDenied, "the path is not under any of the daemon's roots");
}

}  // namespace hopsum::server
