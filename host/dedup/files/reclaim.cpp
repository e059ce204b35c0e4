#include "dedup/files/reclaim.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <map>

namespace hopsum::dedup {
namespace {

// Both files are locked during a call, and older kernels do no more than this in one.
constexpr uint64_t kMaxRange = uint64_t{16} << 20;

// Its status is a negative errno, for a failure of the whole call too.
file_dedupe_range_info dedupe(int source, int target, uint64_t offset, uint64_t length, const DedupeCall& call) {
  alignas(file_dedupe_range) std::array<uint8_t, sizeof(file_dedupe_range) + sizeof(file_dedupe_range_info)> room{};
  auto* range = reinterpret_cast<file_dedupe_range*>(room.data());
  range->src_offset = offset;
  range->src_length = length;
  range->dest_count = 1;
  file_dedupe_range_info* info = &range->info[0];
  info->dest_fd = target;
  info->dest_offset = offset;
  if (call(source, *range) != 0) info->status = -errno;
  return *info;
}

// A file's extents in order, less those that live in its metadata and so cannot be shared.
class Extents {
 public:
  explicit Extents(int descriptor) : descriptor_(descriptor) {}

  // The first that ends after `offset`, which never goes back. Null if there is none.
  const fiemap_extent* from(uint64_t offset) {
    auto* map = reinterpret_cast<fiemap*>(room_.data());
    for (;; ++next_) {
      if (next_ == count_ && count_ == kAtOnce) {
        std::ranges::fill(room_.bytes(), 0);
        map->fm_start = offset;
        map->fm_length = FIEMAP_MAX_OFFSET - offset;
        map->fm_flags = FIEMAP_FLAG_SYNC;
        map->fm_extent_count = kAtOnce;
        check_system(ioctl(descriptor_, FS_IOC_FIEMAP, map), "cannot tell where it is stored");
        next_ = 0;
        count_ = map->fm_mapped_extents;
      }
      if (next_ == count_) return nullptr;
      const fiemap_extent* extent = &map->fm_extents[0] + next_;
      if (extent->fe_logical + extent->fe_length > offset && (extent->fe_flags & FIEMAP_EXTENT_DATA_INLINE) == 0)
        return extent;
    }
  }

 private:
  static constexpr unsigned kAtOnce = 128;

  int descriptor_;
  Buffer room_{sizeof(fiemap) + kAtOnce * sizeof(fiemap_extent)};
  unsigned next_ = kAtOnce, count_ = kAtOnce;
};

// How much of the target is stored, and not where the source is.
uint64_t bytes_apart(const File& source, const File& target) {
  Extents theirs(source.descriptor()), own(target.descriptor());
  const uint64_t size = target.version().size();
  uint64_t apart = 0;
  for (uint64_t offset = 0; const fiemap_extent* extent = own.from(offset);) {
    offset = std::max<uint64_t>(offset, extent->fe_logical);
    if (offset >= size) break;
    uint64_t end = std::min<uint64_t>(size, extent->fe_logical + extent->fe_length);
    const fiemap_extent* other = theirs.from(offset);
    const bool overlaps = other != nullptr && other->fe_logical <= offset;
    if (other != nullptr) end = std::min<uint64_t>(end, other->fe_logical + (overlaps ? other->fe_length : 0));
    if (!overlaps || other->fe_physical - other->fe_logical != extent->fe_physical - extent->fe_logical)
      apart += end - offset;
    offset = end;
  }
  return apart;
}

// Btrfs gives each subvolume a device number, and mixes only the subvolume's number into the second half of this id.
bool may_be_on_one_file_system(const File& a, const File& b) {
  if (a.version().stamp().device == b.version().stamp().device) return true;
  struct statfs first{}, second{};
  return fstatfs(a.descriptor(), &first) == 0 && fstatfs(b.descriptor(), &second) == 0 &&
         first.f_type == BTRFS_SUPER_MAGIC && second.f_type == BTRFS_SUPER_MAGIC &&
         first.f_fsid.__val[0] == second.f_fsid.__val[0];
}

struct Twin {
  const std::string* path;
  std::shared_ptr<File> file;
};

// False if they are on different file systems.
bool reclaim_from(const Twin& source, const Twin& target, bool is_dry_run,
                  const std::function<void(const Reclaimed&)>& report) {
  if (!may_be_on_one_file_system(*source.file, *target.file)) return false;
  const uint64_t before = bytes_apart(*source.file, *target.file);
  const auto report_gain = [&] {
    const uint64_t after = is_dry_run ? 0 : bytes_apart(*source.file, *target.file);
    if (after < before) report({*target.path, *source.path, before - after});
  };
  try {
    if (before > 0 && !is_dry_run &&
        !share_storage(source.file->descriptor(), target.file->descriptor(), target.file->version().size()))
      return false;
  } catch (const Error&) {
    report_gain();
    target.file->check_unchanged();  // the likeliest cause, which the kernel may call an invalid argument
    throw;
  }
  report_gain();
  return true;
}

}  // namespace

int call_dedupe(int source, file_dedupe_range& range) { return ioctl(source, FIDEDUPERANGE, &range); }

void keep_files_that_can_share(Scan& scanned, const Context& context, const DedupeCall& call) {
  std::map<uint64_t, bool> can_share;  // by device
  for (const ScannedFile& file : scanned.files) {
    if (file.version.size() == 0 || can_share.contains(file.version.stamp().device)) continue;
    const Descriptor probe = FileSystem::of_this_process().try_open(file.path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (!probe) continue;
    // A range cannot be shared with itself, but a file system that has the call says so with another error.
    const int error = -dedupe(probe.get(), probe.get(), 0, 1, call).status;
    if (error == EPERM || error == EACCES) continue;
    can_share[file.version.stamp().device] = error != EOPNOTSUPP && error != ENOTTY && error != EROFS;
    if (can_share[file.version.stamp().device]) continue;
    context.on_failure(file.path, error == EROFS ? "its file system is read-only"
                                                 : "its file system cannot share storage between files, as Btrfs and "
                                                   "XFS with reflink can");
  }
  std::erase_if(scanned.files, [&](const ScannedFile& file) {
    const auto known = can_share.find(file.version.stamp().device);
    return known != can_share.end() && !known->second;
  });
}

bool share_storage(int source, int target, uint64_t size, const DedupeCall& call) {
  for (uint64_t offset = 0; offset < size;) {
    const file_dedupe_range_info result = dedupe(source, target, offset, std::min(kMaxRange, size - offset), call);
    if (result.status == -EINTR) continue;
    if (result.status == -EXDEV) return false;
    if (result.status == FILE_DEDUPE_RANGE_DIFFERS)
      throw Error(ErrorKind::kChanged, "it or its twin has changed, so they now differ");
    if (result.status < 0) throw system_error(-result.status, "cannot share its storage");
    if (result.bytes_deduped == 0)
      throw Error(ErrorKind::kIo, "the file system shared nothing from byte " + std::to_string(offset) + " on");
    offset += result.bytes_deduped;
  }
  return true;
}

void reclaim(const Scan& scanned, const std::vector<DuplicateSet>& sets, const Context& context, bool is_dry_run,
             const std::function<void(const Reclaimed&)>& report) {
  std::map<std::string_view, const ScannedFile*> by_path;
  for (const ScannedFile& file : scanned.files) by_path.emplace(file.path, &file);
  for (const DuplicateSet& set : sets) {
    std::vector<Twin> sources;  // one on each file system
    for (const std::string& path : set.paths) {
      try {
        Twin target{&path, open_scanned(*by_path.at(path), FileSystem::of_this_process())};
        std::erase_if(sources, [&](const Twin& source) {
          try {
            source.file->check_unchanged();
            return false;
          } catch (const Error& error) {
            context.on_failure(*source.path, error.what());
            return true;
          }
        });
        const auto takes_it = [&](const Twin& source) { return reclaim_from(source, target, is_dry_run, report); };
        if (std::ranges::none_of(sources, takes_it)) sources.push_back(std::move(target));
      } catch (const Error& error) {
        context.on_failure(path, error.what());
      }
    }
  }
}

}  // namespace hopsum::dedup
