#include "storage/folder_reader.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>

#include "hopsum/remedies.h"
#include "support/work_file.h"

namespace hopsum {
namespace {

using Kind = WalkEntry::Kind;

struct CloseFolder {
  void operator()(DIR* folder) const { closedir(folder); }
};

// Even of a bind mount, which has the device of what is around it. Linux says so from 5.8 on.
std::optional<int64_t> birth_of_mount_at(int folder) {
  constexpr uint64_t kMountRoot = 0x2000;
  struct statx status{};
  if (statx(folder, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BTIME, &status) != 0 ||
      (status.stx_attributes & kMountRoot) == 0)
    return std::nullopt;
  const uint64_t born_ns = static_cast<uint64_t>(status.stx_btime.tv_sec) * 1'000'000'000 + status.stx_btime.tv_nsec;
  return (status.stx_mask & STATX_BTIME) != 0 ? static_cast<int64_t>(born_ns) : 0;
}

void set_type(FolderContents::Child& child, unsigned char type) {
  child.kind = type == DT_REG   ? Kind::kFile
               : type == DT_DIR ? Kind::kFolder
               : type == DT_LNK ? Kind::kLink
                                : Kind::kSpecial;
  if (child.kind == Kind::kFile || child.kind == Kind::kFolder) {
    child.why.clear();
  } else {
    child.why = type == DT_LNK    ? "a symbolic link"
                : type == DT_FIFO ? "a FIFO"
                : type == DT_SOCK ? "a socket"
                                  : "a device";
  }
}

}  // namespace

FolderReader::FolderReader(const std::string& top, WalkOptions options, const FileSystem& files)
    : options_(std::move(options)), files_(files), prefix_size_(with_slash(top).size()) {
  if (options_.links == Links::kRefuseOutside || options_.links == Links::kFilesOutside) {
    try {
      real_prefix_ = with_slash(real_path(top));
    } catch (const Error&) {
      real_prefix_ = with_slash(top);  // listing it will say what is wrong
    }
  }
}

FolderContents FolderReader::list(const std::string& path, bool follows_link) const {
  FolderContents listing;
  try {
    Descriptor descriptor = files_.open(path, O_RDONLY | O_DIRECTORY | (follows_link ? 0 : O_NOFOLLOW));
    struct stat status{};
    check_system(fstat(descriptor.get(), &status));
    listing.version = Version::of(status);
    if (options_.with_versions) listing.mount_born_ns = birth_of_mount_at(descriptor.get());
    const std::unique_ptr<DIR, CloseFolder> folder(fdopendir(descriptor.get()));
    if (!folder) throw system_error(errno);
    const int handle = descriptor.release();
    const std::string prefix = with_slash(path);
    for (errno = 0; const dirent* entry = readdir(folder.get()); errno = 0) {
      if (const std::string_view name = entry->d_name; name != "." && name != "..")
        listing.children.push_back(classify(handle, prefix, entry->d_name, entry->d_type));
    }
    if (errno != 0) throw system_error(errno);
  } catch (const Error& error) {
    listing.error = error.what();
    listing.failure = error.kind();
  }
  std::ranges::sort(listing.children, {}, &FolderContents::Child::name);
  return listing;
}

FolderContents::Child FolderReader::classify(int folder, const std::string& prefix, const char* name,
                                             unsigned char type) const {
  FolderContents::Child child{name, Kind::kUnreadable};
  const Filter& filter = options_.filter;
  const std::string inner = filter.is_empty() ? "" : std::string(relative(prefix)) + name;
  bool is_folder = false;
  try {
    if (type == DT_UNKNOWN || (options_.with_versions && type == DT_REG)) {
      struct stat status{};
      check_system(fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW));
      type = IFTODT(status.st_mode);
      child.version = Version::of(status);
    }
    set_type(child, type);
    is_folder = type == DT_DIR;
    if (type == DT_LNK && !filter.excludes_it(inner, false)) resolve_link(prefix + name, child, is_folder);
  } catch (const Error& error) {
    child.kind = Kind::kUnreadable;
    child.why = error.what();
    child.failure = error.kind();
    child.leads_outside = error.remedy() == remedy::kLinks;
  }
  if (!filter.admits(inner, is_folder) ||
      (type == DT_REG && may_be_work_file(name) && is_work_file(prefix + name, files_)))
    child.kind = Kind::kFiltered;
  if (child.kind == Kind::kFolder) child.name += '/';
  return child;
}

// Throws if the link is an error.
void FolderReader::resolve_link(const std::string& path, FolderContents::Child& child, bool& is_folder) const {
  child.target = files_.read_link(path);
  if (options_.links == Links::kNone) return;
  const bool follows_all = options_.links == Links::kAll;
  const Descriptor target = files_.try_open(path, O_PATH);
  if (!target) {
    const int number = errno;
    const bool leads_nowhere = number == ENOENT || number == ENOTDIR || number == ELOOP || number == ENAMETOOLONG;
    if (leads_nowhere && !follows_all) return;
    const Error error = files_.error_of(number);
    throw Error(error.kind(), number == ELOOP ? "it is a loop of links"
                                              : std::string("the link cannot be followed: ") + error.what());
  }
  struct stat status{};
  check_system(fstat(target.get(), &status));
  if (!follows_all &&
      (!(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) || is_reached_anyway(path, S_ISDIR(status.st_mode))))
    return;
  is_folder = S_ISDIR(status.st_mode);
  if (!follows_all && (is_folder || options_.links == Links::kRefuseOutside)) {
    throw Error(ErrorKind::kIo,
                std::string("it is a link to a ") + (is_folder ? "folder" : "file") + " outside what is read",
                remedy::kLinks);
  }
  set_type(child, IFTODT(status.st_mode));
  child.is_linked = true;
  child.version = Version::of(status);
}

bool FolderReader::is_reached_anyway(const std::string& link, bool is_folder) const {
  const std::string inner(relative(link));
  const size_t name = inner.rfind('/') + 1;
  const std::string real = real_path(inner.substr(name), real_prefix_ + inner.substr(0, name));
  if (!with_slash(real).starts_with(real_prefix_)) return false;
  const std::string target = real.substr(std::min(real_prefix_.size(), real.size()));
  const Filter& filter = options_.filter;
  if (is_folder && filter.tells_apart(inner, target)) return false;
  return target.empty() || filter.admits_with_its_folders(target, is_folder);
}

}  // namespace hopsum
