#include "storage/local_storage.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "engine/io_tasks.h"
#include "hopsum/remedies.h"

namespace hopsum {
namespace {

// Asked of the open file, so that no link can change between the test and the use.
std::string real_path_of(int descriptor) {
  return FileSystem::of_this_process().read_link("/proc/thread-self/fd/" + std::to_string(descriptor));
}

mode_t mode_of(int descriptor) {
  struct stat status{};
  check_system(fstat(descriptor, &status));
  return status.st_mode;
}

}  // namespace

Opened LocalStorage::adopt(Opened file) const {
  file.source = limited(std::move(file.source), limit_);
  return file;
}

Opened LocalStorage::open(const std::string& path, NameOrigin origin, Caching caching) {
  return adopt(Opened::of(origin == NameOrigin::kGiven && path == "-" ? File::standard_input(caching)
                                                                      : File::open(path, origin, caching, files_)));
}

Opened LocalStorage::open_backing(const std::string& path, const Opened* image, const std::vector<std::string>& allowed,
                                  Caching caching) {
  const Descriptor handle = files_.open(path, O_PATH);
  const std::string real = real_path_of(handle.get());
  bool is_named = false, is_in_reach = false;
  for (const std::string& each : allowed) {
    const std::string place = with_error_prefix(each, [&] { return real_path_of(files_.open(each, O_PATH).get()); });
    is_named = is_named || real == place;
    is_in_reach = is_in_reach || real.starts_with(with_slash(place));
  }
  if (const int top = image != nullptr ? image->source->location().descriptor : -1; top >= 0 && S_ISREG(mode_of(top)))
    is_in_reach = is_in_reach || real.starts_with(folder_above(real_path_of(top)));
  if (!is_named && !is_in_reach) {
    throw Error(ErrorKind::kPermissionDenied,
                (real == path ? "it is" : "it is " + real + ",") + " outside the image's folder",
                remedy::kAllowBacking);
  }
  if (const mode_t mode = mode_of(handle.get()); !S_ISREG(mode) && !(is_named && S_ISBLK(mode)))
    refuse("it is not a regular file");
  const auto file = std::make_shared<File>(files_.open(real, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY), caching);
  if (file->version().file() != FileId::of(handle.get())) throw file_changed();
  if (!file->size()) refuse("its stated size is wrong");
  return adopt(Opened::of(file));
}

void LocalStorage::prefetch(const std::string& path, uint64_t offset, uint64_t size) {
  if (limit_) return;
  const auto fetch = [&files = files_, path, offset, size](bool /*is_cold*/) -> uint64_t {
    try {
      File::open(path, NameOrigin::kFoundLink, Caching::kAuto, files)->prefetch(offset, size);
      return size;
    } catch (const Error&) {
      return 0;  // reading it will say why
    }
  };
  prefetchers_->post(fetch, [] {});
}

PathStatus LocalStorage::status(const std::string& path) {
  const struct stat found = files_.status(path);
  PathStatus result{Version::of(found), found.st_mode, S_ISLNK(files_.status(path, false).st_mode), path};
  try {
    if (S_ISBLK(found.st_mode)) {
      Version::Stamp sized = result.version.stamp();
      sized.size = open(path).source->size().value_or(0);
      result.version = Version(sized);
    }
    result.real_path = real_path(path);
  } catch (const Error&) {
    return result;  // a device may be closed to this user, and a pipe has no path
  }
  return result;
}

std::vector<DiskUse> LocalStorage::disk_use(const std::vector<std::string>& paths) {
  std::vector<DiskUse> found(paths.size());
  std::make_shared<IoTasks>(engine())->for_each(paths.size(), [&](size_t index) {
    found[index] = DiskUse::of(paths[index], files_);
    return 0;
  });
  return found;
}

std::string LocalStorage::absolute(const std::string& path) const { return std::filesystem::absolute(path); }

}  // namespace hopsum
