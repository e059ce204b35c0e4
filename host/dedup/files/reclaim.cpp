#include "dedup/files/reclaim.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <map>

#include "dedup/files/find.h"

namespace hopsum::dedup {
namespace {

// Both files are locked during a call, and older kernels do no more than this in one.
constexpr uint64_t kMaxRange = uint64_t{16} << 20;

int call_dedupe(int source, file_dedupe_range& range) { return ioctl(source, FIDEDUPERANGE, &range); }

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

// An open file that has duplicates.
struct Twin {
  const ScannedFile* scanned;
  std::shared_ptr<Source> source;

  int descriptor() const { return source->location().descriptor; }
};

// How much of the target is stored, and not where the source is.
uint64_t bytes_apart(const Twin& source, const Twin& target) {
  Extents theirs(source.descriptor()), own(target.descriptor());
  const uint64_t size = target.scanned->version.size();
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
bool may_be_on_one_file_system(const Twin& a, const Twin& b) {
  if (a.scanned->version.file().device == b.scanned->version.file().device) return true;
  struct statfs first{}, second{};
  return fstatfs(a.descriptor(), &first) == 0 && fstatfs(b.descriptor(), &second) == 0 &&
         first.f_type == BTRFS_SUPER_MAGIC && second.f_type == BTRFS_SUPER_MAGIC &&
         first.f_fsid.__val[0] == second.f_fsid.__val[0];
}

class ReclaimJob {
 public:
  ReclaimJob(Session& session, const ReclaimRequest& request, DedupListener& listener)
      : request_(request),
        listener_(listener),
        context_(session, listener, identifying_function(request.function), request.gpu) {}

  ReclaimTotals run() {
    Scan scanned = scan_files(request_.paths, request_.filter, context_);
    keep_files_that_can_share(scanned);
    for (const ScannedFile& file : scanned.files) by_path_.emplace(file.path, &file);
    for (const DuplicateGroup& group : find_duplicate_files(scanned, context_, {})) share_group(group);
    totals_.skipped = scanned.skipped;
    totals_.ok = context_.is_ok();
    return totals_;
  }

 private:
  // Reports each file system that cannot share storage, and takes its files out of the scan. It reads no file.
  void keep_files_that_can_share(Scan& scanned) {
    std::map<uint64_t, bool> can_share;  // by device
    for (const ScannedFile& file : scanned.files) {
      const uint64_t device = file.version.file().device;
      if (file.version.size() == 0 || can_share.contains(device)) continue;
      const Descriptor probe = FileSystem::of_this_process().try_open(file.path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
      if (!probe) continue;
      // A range cannot be shared with itself, but a file system that has the call says so with another error.
      const int error = -dedupe(probe.get(), probe.get(), 0, 1, call_dedupe).status;
      if (error == EPERM || error == EACCES) continue;
      can_share[device] = error != EOPNOTSUPP && error != ENOTTY && error != EROFS;
      if (can_share[device]) continue;
      context_.fail(file.path, {ErrorKind::kIo,
                                error == EROFS ? "its file system is read-only"
                                               : "its file system cannot share storage between files, as Btrfs and "
                                                 "XFS with reflink can"});
    }
    std::erase_if(scanned.files, [&](const ScannedFile& file) {
      const auto known = can_share.find(file.version.file().device);
      return known != can_share.end() && !known->second;
    });
  }

  void share_group(const DuplicateGroup& group) {
    std::vector<Twin> sources;  // one on each file system
    for (const std::string& path : group.paths) {
      std::erase_if(sources, [&](const Twin& source) {
        return !attempt(source.scanned->path, [&] { source.source->check_unchanged(); });
      });
      attempt(path, [&] {
        Twin target{by_path_.at(path), open_scanned(*by_path_.at(path), context_.storage)};
        if (std::ranges::none_of(sources, [&](const Twin& source) { return share(source, target); }))
          sources.push_back(std::move(target));
      });
    }
  }

  bool attempt(const std::string& path, const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const Error& error) {
      context_.fail(path, error);
      return false;
    }
  }

  // False if they are on different file systems.
  bool share(const Twin& source, const Twin& target) {
    if (!may_be_on_one_file_system(source, target)) return false;
    const uint64_t before = bytes_apart(source, target);
    const auto report_gain = [&] {
      const uint64_t after = request_.is_dry_run ? 0 : bytes_apart(source, target);
      if (after >= before) return;
      ++totals_.files;
      totals_.bytes += before - after;
      listener_.on_shared({target.scanned->path, source.scanned->path, before - after});
    };
    const auto call = [&](int descriptor, file_dedupe_range& range) {
      context_.session.check_not_cancelled();
      return call_dedupe(descriptor, range);
    };
    try {
      if (before > 0 && !request_.is_dry_run &&
          !share_storage(source.descriptor(), target.descriptor(), target.scanned->version.size(), call))
        return false;
    } catch (const Error&) {
      report_gain();
      target.source->check_unchanged();  // the likeliest cause, which the kernel may call an invalid argument
      throw;
    }
    report_gain();
    return true;
  }

  const ReclaimRequest& request_;
  DedupListener& listener_;
  Context context_;
  std::map<std::string_view, const ScannedFile*> by_path_;
  ReclaimTotals totals_;
};

}  // namespace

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

}  // namespace hopsum::dedup

hopsum::ReclaimTotals hopsum::reclaim_storage(Session& session, const ReclaimRequest& request,
                                              DedupListener& listener) {
  if (session.server_storage() != nullptr) throw RequestError("the daemon only reads, so run this where the data is");
  return dedup::ReclaimJob(session, request, listener).run();
}
