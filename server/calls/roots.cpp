#include "calls/roots.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "support/url.h"
#include "support/work_file.h"

namespace hopsum::server {
namespace {

namespace fs = std::filesystem;

// openat2(2), whose header is newer than the oldest system that hopsum builds on. EXDEV if the path leads out.
int open_beneath_at(int folder, const char* path, int flags) {
  constexpr long kOpenat2 = 437;
  constexpr uint64_t kNoMagicLinks = 0x02, kBeneath = 0x08;
  const struct {
    uint64_t flags, mode, resolve;
  } how{static_cast<uint64_t>(flags), 0, kBeneath | kNoMagicLinks};
  const auto opened = static_cast<int>(syscall(kOpenat2, folder, path, &how, sizeof how));
  if (opened < 0 && errno == ENOSYS)
    throw Error(ErrorKind::kUnavailable, "roots need openat2, which came with Linux 5.6");
  return opened;
}

// `rest` is what follows the root's name in a path. This does not block, in case a FIFO has taken a file's place.
Descriptor open_beneath(const Descriptor& root, std::string_view rest, int flags) {
  rest.remove_prefix(std::min(rest.find_first_not_of('/'), rest.size()));
  return open_in_steps(root.get(), rest.empty() ? "." : rest, (flags & O_PATH) != 0 ? flags : flags | O_NONBLOCK,
                       open_beneath_at);
}

Error error_beneath(int number) {
  return number == EXDEV ? Error(ErrorKind::kPermissionDenied, "the path is not under any of the daemon's roots")
                         : system_error(number);
}

class UnderOneRoot : public FileSystem {
 public:
  UnderOneRoot(Descriptor root, size_t prefix_size) : root_(std::move(root)), prefix_size_(prefix_size) {}

  Error error_of(int number) const override { return error_beneath(number); }

 private:
  Descriptor open_once(const std::string& path, int flags) const override {
    return open_beneath(root_, std::string_view(path).substr(prefix_size_), flags);
  }

  const Descriptor root_;
  const size_t prefix_size_;
};

struct stat status_of(const Descriptor& descriptor) {
  struct stat status{};
  check_system(fstat(descriptor.get(), &status));
  return status;
}

// A new file may be given a deleted one's inode number. Its birth time and its handle, which holds the inode's
// generation, then differ. A file system may lack either.
std::string identity_of(const Descriptor& file) {
  struct statx status{};
  check_system(
      statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO | STATX_BTIME, &status));
  std::string identity;
  const auto add = [&](auto... numbers) { ((identity += std::to_string(numbers) + ' '), ...); };
  add(status.stx_dev_major, status.stx_dev_minor, status.stx_ino, status.stx_mode & S_IFMT, status.stx_rdev_major,
      status.stx_rdev_minor);
  if ((status.stx_mask & STATX_BTIME) != 0) add(status.stx_btime.tv_sec, status.stx_btime.tv_nsec);

  alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> room{};
  auto* handle = reinterpret_cast<file_handle*>(room.data());
  handle->handle_bytes = MAX_HANDLE_SZ;
  if (int mount = 0; name_to_handle_at(file.get(), "", handle, &mount, AT_EMPTY_PATH) == 0)
    identity.append(room.data(), sizeof(file_handle) + handle->handle_bytes);
  return identity;
}

// Where the root's name ends in the path, if that starts with it.
std::optional<size_t> end_of_root(const fs::path& root, std::string_view path) {
  size_t end = 0;
  for (const fs::path& name : root.relative_path()) {
    size_t start = end;
    while (path.substr(start).starts_with('/') || path.substr(start).starts_with("./")) ++start;
    end = std::min(path.find('/', start), path.size());
    if (path.substr(start, end - start) != name.native()) return std::nullopt;
  }
  return end;
}

}  // namespace

Roots::Roots(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (is_url(path)) {
      with_error_prefix("--root " + without_secrets(path), [&] {
        if (!Url::parse(path).is_in_bucket()) refuse("the daemon reads no web addresses");
      });
      in_buckets_.push_back(path);
      continue;
    }
    const Descriptor handle(::open(path.c_str(), O_PATH | O_CLOEXEC));
    if (!handle) throw system_error(errno, "--root " + path);
    const mode_t mode = status_of(handle).st_mode;
    if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISBLK(mode)) {
      throw Error(ErrorKind::kInvalidArgument, "--root " + path + ": a root is a folder, a file or a block device");
    }
    if (S_ISDIR(mode)) open_beneath(handle, "", O_PATH);  // fails now on a kernel that is too old

    // Clients may know a root by the name that it was given, or by its real one.
    fs::path given = fs::absolute(path).lexically_normal();
    if (!given.has_filename()) given = given.parent_path();
    roots_.push_back({fs::canonical(path), identity_of(handle), S_ISDIR(mode)});
    std::error_code unknown;
    if (fs::equivalent(given, path, unknown) || given == fs::absolute(path))
      roots_.push_back({given, identity_of(handle), S_ISDIR(mode)});
  }
  // A block device that is a root may lie in a folder that is one too.
  std::ranges::stable_sort(roots_, {}, &Root::is_folder);
}

Error Roots::error_of(int number) const { return error_beneath(number); }

Roots::Found Roots::find(const std::string& path, int flags) const {
  if (roots_.empty() && in_buckets_.empty())
    throw Error(ErrorKind::kPermissionDenied, "this daemon reads no files: it has no --root");
  if (path.empty()) throw system_error(ENOENT);
  if (!path.starts_with('/')) throw Error(ErrorKind::kInvalidArgument, "a path must be absolute");
  for (const Root& root : roots_) {
    const std::optional<size_t> end = end_of_root(root.name, path);
    if (!end || (!root.is_folder && *end != path.size())) continue;
    Descriptor top(::open(root.name.c_str(), O_PATH | O_CLOEXEC));
    if (!top && errno != ENOENT && errno != ENOTDIR) throw system_error(errno, "the root cannot be opened");
    if (!top || identity_of(top) != root.identity) {
      throw Error(
          ErrorKind::kChanged,
          "the root has been unmounted or replaced since the daemon started; put it back, or restart the daemon");
    }
    if (!root.is_folder) return {Descriptor(), *end, std::move(top)};
    Descriptor handle = open_beneath(top, std::string_view(path).substr(*end), O_PATH | (flags & O_NOFOLLOW));
    if (handle || errno != EXDEV) return {std::move(top), *end, std::move(handle)};
  }
  errno = EXDEV;
  return {};
}

Descriptor Roots::open_once(const std::string& path, int flags) const {
  Found found = find(path, flags);
  if (!found.handle || (flags & O_PATH) != 0) return std::move(found.handle);
  // Looked at first, since merely opening a device can have effects.
  const mode_t mode = status_of(found.handle).st_mode;
  if (found.folder && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
    throw Error(ErrorKind::kInvalidArgument, "not a regular file; a block device must be named as a root");
  // By its handle, so that it is the very file that was looked at.
  const std::string handle = "/proc/thread-self/fd/" + std::to_string(found.handle.get());
  return Descriptor(::open(handle.c_str(), (flags & ~O_NOFOLLOW) | O_NONBLOCK | O_CLOEXEC));
}

std::unique_ptr<FileSystem> Roots::for_walk_of(const std::string& folder) const {
  if (is_url(folder)) return std::make_unique<Roots>();
  open(folder, O_PATH);
  Found found = find(folder, 0);
  if (!found.handle) throw error_of(errno);
  if (!found.folder) throw system_error(ENOTDIR);
  return std::make_unique<UnderOneRoot>(std::move(found.folder), found.prefix_size);
}

}  // namespace hopsum::server
