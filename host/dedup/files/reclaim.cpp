#include "dedup/files/reclaim.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include <algorithm>
#include <map>

#include "dedup/files/find.h"
#include "storage/read_limit.h"
#include "support/url.h"

namespace hopsum::dedup {
namespace {

// Both files are locked during a call, and older kernels do no more than this in one.
constexpr uint64_t kMaxRange = uint64_t{16} << 20;
constexpr uint64_t kLargestBlock = uint64_t{64} << 10;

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

// Counts each place on a disk once.
class DiskRanges {
 public:
  // Returns how many of these bytes are new.
  uint64_t add(uint64_t begin, uint64_t end) {
    uint64_t fresh = end - begin, low = begin, high = end;
    for (auto range = start_by_end_.lower_bound(begin); range != start_by_end_.end() && range->second <= end;
         range = start_by_end_.erase(range)) {
      fresh -= std::min(end, range->first) - std::max(begin, range->second);
      low = std::min(low, range->second);
      high = std::max(high, range->first);
    }
    start_by_end_.emplace(high, low);
    return fresh;
  }

 private:
  std::map<uint64_t, uint64_t> start_by_end_;
};

bool is_on_read_only_mount(const std::string& path) {
  struct statvfs system{};
  return statvfs(path.c_str(), &system) == 0 && (system.f_flag & ST_RDONLY) != 0;
}

Error read_only_mount() { return {ErrorKind::kPermissionDenied, "it is on a read-only mount"}; }

// An open file that has duplicates.
struct Twin {
  const ScannedFile* scanned;
  std::shared_ptr<Source> source;

  int descriptor() const { return source->location().descriptor; }

  // Btrfs gives each subvolume a device number, but mixes the subvolume only into the second half of this id.
  std::pair<bool, uint64_t> file_system() const {
    struct statfs system{};
    const bool is_btrfs = fstatfs(descriptor(), &system) == 0 && system.f_type == BTRFS_SUPER_MAGIC;
    return {is_btrfs, is_btrfs ? system.f_fsid.__val[0] : scanned->version.file().device};
  }

  // Btrfs keeps no checksums for such a file, and so shares nothing between it and an ordinary one.
  bool is_no_copy_on_write() const {
    int flags = 0;
    return ioctl(descriptor(), FS_IOC_GETFLAGS, &flags) == 0 && (flags & FS_NOCOW_FL) != 0;
  }
};

using Ranges = std::vector<std::pair<uint64_t, uint64_t>>;

// Where on the disk the target is stored and the source is not.
Ranges ranges_apart(const Twin& source, const Twin& target) {
  Extents theirs(source.descriptor()), own(target.descriptor());
  const uint64_t size = target.scanned->version.size();
  Ranges apart;
  for (uint64_t offset = 0; const fiemap_extent* extent = own.from(offset);) {
    offset = std::max<uint64_t>(offset, extent->fe_logical);
    if (offset >= size) break;
    uint64_t end = std::min<uint64_t>(size, extent->fe_logical + extent->fe_length);
    const fiemap_extent* other = theirs.from(offset);
    const bool overlaps = other != nullptr && other->fe_logical <= offset;
    if (other != nullptr) end = std::min<uint64_t>(end, other->fe_logical + (overlaps ? other->fe_length : 0));
    // A compressed extent is up to 32 times as long as its place, so these get places apart from all others.
    const bool is_compressed = (extent->fe_flags & FIEMAP_EXTENT_ENCODED) != 0;
    const uint64_t place =
        (is_compressed ? uint64_t{1} << 63 | extent->fe_physical * 32 : extent->fe_physical) - extent->fe_logical;
    if (!overlaps || other->fe_physical - other->fe_logical != extent->fe_physical - extent->fe_logical)
      apart.emplace_back(place + offset, place + end);
    offset = end;
  }
  return apart;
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
    std::map<uint64_t, std::string> read_only;
    for (const ScannedFile& file : scanned.files) {
      const uint64_t device = file.version.file().device;
      if (file.version.size() == 0 || can_share.contains(device)) continue;
      if (is_on_read_only_mount(file.path)) {
        read_only.emplace(device, file.path);
        continue;
      }
      const Descriptor probe = FileSystem::of_this_process().try_open(file.path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
      if (!probe) continue;
      // A range cannot be shared with itself, but a file system that has the call says so with another error.
      const int error = -dedupe(probe.get(), probe.get(), 0, 1, call_dedupe).status;
      if (error == EPERM || error == EACCES) continue;
      can_share[device] = error != EOPNOTSUPP && error != ENOTTY;
      if (can_share[device]) continue;
      context_.fail(
          file.path,
          {ErrorKind::kIo, "its file system cannot share storage between files, as Btrfs and XFS with reflink can"});
    }
    for (const auto& [device, path] : read_only) {
      if (can_share.emplace(device, false).second) context_.fail(path, read_only_mount());
    }
    std::erase_if(scanned.files, [&](const ScannedFile& file) {
      const auto known = can_share.find(file.version.file().device);
      return known != can_share.end() && !known->second;
    });
  }

  void share_group(const DuplicateGroup& group) {
    std::vector<Twin> sources;  // one for each file system, and for each kind of file there
    // Only a source may be read-only, so those come first.
    std::vector<std::string> paths = group.paths;
    std::ranges::stable_partition(paths, is_on_read_only_mount);
    for (const std::string& path : paths) {
      std::erase_if(sources, [&](const Twin& source) {
        return !attempt(source.scanned->path, [&] { source.source->check_unchanged(); });
      });
      attempt(path, [&] {
        Twin target{by_path_.at(path), open_scanned(*by_path_.at(path), context_.storage)};
        const Twin* unlike = nullptr;
        for (const Twin& source : sources) {
          if (source.file_system() != target.file_system()) continue;
          if (source.is_no_copy_on_write() != target.is_no_copy_on_write()) {
            unlike = &source;
          } else if (share(source, target)) {
            return;
          }
        }
        const std::optional<Error> error =
            unlike != nullptr ? std::optional(no_copy_on_write(*unlike, target)) : std::nullopt;
        sources.push_back(std::move(target));
        if (error) throw Error(*error);
      });
    }
  }

  static Error no_copy_on_write(const Twin& source, const Twin& target) {
    const std::string& other = source.scanned->path;
    const std::string which = target.is_no_copy_on_write()
                                  ? "it is no-copy-on-write (chattr +C) and " + other + " is not"
                                  : other + " is no-copy-on-write (chattr +C) and this is not";
    return {ErrorKind::kIo, which + ", so the two cannot share storage"};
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

  // False if the kernel shares nothing between their mounts.
  bool share(const Twin& source, const Twin& target) {
    const Ranges before = ranges_apart(source, target);
    if (before.empty()) return true;
    if (is_on_read_only_mount(target.scanned->path)) throw read_only_mount();
    const auto report_gain = [&] {
      const Ranges after = request_.is_dry_run ? Ranges() : ranges_apart(source, target);
      if (after == before) return;
      DiskRanges& counted = counted_[target.file_system()];
      uint64_t bytes = 0;
      for (const auto& [begin, end] : before) bytes += counted.add(begin, end);
      for (const auto& [begin, end] : after) bytes -= std::min(bytes, end - begin);
      ++totals_.files;
      totals_.bytes += bytes;
      listener_.on_shared({target.scanned->path, source.scanned->path, bytes});
    };
    const auto call = [&](int descriptor, file_dedupe_range& range) {
      context_.session.check_not_cancelled();
      if (ReadLimit* limit = context_.session.read_limit().get()) {
        // The kernel reads both files, in whole blocks.
        range.src_length = std::min<uint64_t>(range.src_length, round_up(limit->step() / 2, kLargestBlock));
        limit->wait_for(2 * range.src_length);
      }
      return call_dedupe(descriptor, range);
    };
    try {
      if (!request_.is_dry_run &&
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
  std::map<std::pair<bool, uint64_t>, DiskRanges> counted_;  // by file system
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
  std::ranges::for_each(request.paths, require_local);
  return dedup::ReclaimJob(session, request, listener).run();
}
