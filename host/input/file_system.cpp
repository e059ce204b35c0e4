#include "input/file_system.h"

#include <fcntl.h>

#include <climits>
#include <filesystem>
#include <thread>

namespace hopsum {
namespace {

// Twice the time after which the kernel breaks a lease by default.
constexpr std::chrono::seconds kLeasePatience{90};
constexpr int kMaxLinks = 40;

}  // namespace

const FileSystem& FileSystem::of_this_process() {
  static const FileSystem& whole = *new FileSystem();  // threads may still use it as the process ends
  return whole;
}

Descriptor open_in_steps(int folder, std::string_view path, int flags, int (*open_at)(int, const char*, int)) {
  Descriptor step;
  for (size_t cut = 0; path.size() >= PATH_MAX && (cut = path.rfind('/', PATH_MAX - 2) + 1) > 0; folder = step.get()) {
    Descriptor next(open_at(folder, std::string(path.substr(0, cut)).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!next) return next;
    step = std::move(next);
    const size_t rest = path.find_first_not_of('/', cut);
    path = rest == std::string_view::npos ? "." : path.substr(rest);
  }
  return Descriptor(open_at(folder, std::string(path).c_str(), flags | O_CLOEXEC));
}

Descriptor FileSystem::open_once(const std::string& path, int flags) const {
  return open_in_steps(AT_FDCWD, path, flags,
                       [](int folder, const char* name, int how) { return openat(folder, name, how); });
}

Descriptor FileSystem::try_open(const std::string& path, int flags) const {
  if (path.find('\0') != std::string::npos) {
    errno = EINVAL;
    return Descriptor();
  }
  constexpr std::chrono::milliseconds kPause{5};
  for (auto left = kLeasePatience / kPause;; --left) {
    Descriptor opened = open_once(path, flags);
    if (opened || errno != EAGAIN || left == 0) return opened;
    std::this_thread::sleep_for(kPause);
  }
}

Descriptor FileSystem::open(const std::string& path, int flags) const {
  if (path.find('\0') != std::string::npos) throw Error(ErrorKind::kInvalidArgument, "the name holds a zero byte");
  Descriptor opened = try_open(path, flags);
  if (!opened) throw error_of(errno);
  return opened;
}

struct stat FileSystem::status(const std::string& path, bool follows_link) const {
  struct stat found{};
  check_system(fstat(open(path, O_PATH | (follows_link ? 0 : O_NOFOLLOW)).get(), &found));
  return found;
}

std::string FileSystem::read_link(const std::string& path) const {
  std::string target(PATH_MAX, '\0');
  target.resize(check_system(readlinkat(open(path, O_PATH | O_NOFOLLOW).get(), "", target.data(), target.size())));
  return target;
}

// realpath(3) is not used, since it fails on paths longer than PATH_MAX.
std::string real_path(const std::string& path, std::string real_folder) {
  const FileSystem& files = FileSystem::of_this_process();
  if (path.empty()) throw system_error(ENOENT);
  std::error_code error;
  if (real_folder.empty() && !path.starts_with('/')) real_folder = std::filesystem::current_path(error);
  if (error) throw system_error(error.value());
  std::string real = path.starts_with('/') ? "" : std::move(real_folder), rest = path + '/';
  if (real.ends_with('/')) real.pop_back();
  for (size_t start = 0, links = 0; start < rest.size();) {
    const size_t end = rest.find('/', start);
    const std::string name = rest.substr(start, end - start), next = (real + '/').append(name);
    start = end + 1;
    if (name == ".." && !real.empty()) real.resize(real.rfind('/'));
    if (name.empty() || name == "." || name == "..") continue;
    if (!S_ISLNK(files.status(next, false).st_mode)) {
      real = next;
      continue;
    }
    if (++links > kMaxLinks) throw system_error(ELOOP);
    rest = files.read_link(next) + rest.substr(std::exchange(start, 0) - 1);
    if (rest.starts_with('/')) real.clear();
  }
  return real.empty() ? "/" : real;
}

}  // namespace hopsum
