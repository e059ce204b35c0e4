#include "repair/io.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <future>

#include "image/ranges.h"

namespace hopsum::mend {

void check_write(int64_t result, const char* context) {
  if (result < 0) throw WriteError(system_error(errno, context));
}

void write_at(int descriptor, uint64_t offset, ByteView bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(descriptor, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    check_write(count);
    done += count;
  }
}

void split_at_zero_pages(uint64_t offset, ByteView bytes, const std::function<void(uint64_t, ByteView, bool)>& visit) {
  const auto page_at = [&](size_t at) {
    return bytes.subspan(at, std::min(bytes.size() - at, kPageSize - (offset + at) % kPageSize));
  };
  for (size_t begin = 0, end = 0; begin < bytes.size(); begin = end) {
    const bool are_zeros = is_zero(page_at(begin));
    while (end < bytes.size() && is_zero(page_at(end)) == are_zeros) end += page_at(end).size();
    visit(offset + begin, bytes.subspan(begin, end - begin), are_zeros);
  }
}

void in_steps(ByteRange range, uint64_t step, const std::function<void(ByteRange)>& visit) {
  for (uint64_t begin = range.offset, end = 0; begin < range.end(); begin = end) {
    end = std::min(range.end(), round_up(begin + 1, step));
    visit({begin, end - begin});
  }
}

bool is_zero(ByteView bytes) {
  return bytes.empty() || (bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

bool has_holes(int descriptor) {
  const off_t hole = lseek(descriptor, 0, SEEK_HOLE);
  return hole >= 0 && hole < status_of(descriptor).st_size;
}

struct stat status_of(int descriptor) {
  struct stat status{};
  check_system(fstat(descriptor, &status));
  return status;
}

void sync_folder(const std::string& path) {
  const int result = fsync(FileSystem::of_this_process().open(path, O_RDONLY | O_DIRECTORY).get());
  if (errno != EINVAL) check_write(result);  // SMB has no such thing
}

bool set_modification_time(int descriptor, const Version& version) {
  const std::chrono::nanoseconds time(version.stamp().modified_ns);
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const timespec times[] = {{0, UTIME_OMIT}, {seconds.count(), (time - seconds).count()}};
  const int result = futimens(descriptor, times);
  if (result != 0 && errno == EPERM) return false;
  check_write(result, "cannot set its times");
  return true;
}

std::vector<ByteRange> data_in(const Source& source, ByteRange range) {
  std::vector<ByteRange> data;
  const uint64_t last = std::min(range.end(), *source.size());
  for (uint64_t begin = range.offset, end = 0; begin < last; begin = end) {
    const Extent extent = source.extent_at(begin);
    end = std::min(extent.end, last);
    if (!extent.is_hole) extend(data, {begin, end - begin});
  }
  return data;
}

void read_sparingly(const Source& source, uint64_t offset, MutableBytes into) {
  const uint64_t end = source.size().value_or(UINT64_MAX);
  const size_t size = std::min<uint64_t>(into.size(), end - std::min(end, offset));
  std::ranges::fill(into.subspan(size), 0);
  if (size == 0) return;
  if (source.is_cached(offset, size)) return source.read(offset, into.first(size));
  // The page cache would read ahead.
  const Buffer room(size + 2 * kPageSize);
  std::ranges::copy(source.read_uncached(offset, size, room.bytes()), into.begin());
}

bool holds_only_zeros(const Source& source, ByteRange range) {
  bool are_zeros = true;
  for (const ByteRange data : data_in(source, range)) {
    in_steps(data, kSliceSize, [&](ByteRange part) {
      Bytes bytes(part.length);
      read_sparingly(source, part.offset, bytes);
      are_zeros = are_zeros && is_zero(bytes);
    });
  }
  return are_zeros;
}

std::shared_ptr<Source> reopen_from_disk(Storage& storage, int descriptor, const std::vector<ByteRange>& ranges) {
  check_write(fsync(descriptor));
  // For file systems that have no direct I/O. Only whole pages are dropped.
  for (const ByteRange range : ranges) {
    const uint64_t begin = range.offset / kPageSize * kPageSize;
    posix_fadvise(descriptor, static_cast<off_t>(begin), static_cast<off_t>(round_up(range.end() - begin, kPageSize)),
                  POSIX_FADV_DONTNEED);
  }
  return storage.open(path_of(descriptor), NameOrigin::kGiven, Caching::kDirectIfAble).source;
}

void side_by_side(size_t count, size_t width, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::future<void>> helpers(std::max<size_t>(std::min(count, width), 1) - 1);
  for (std::future<void>& helper : helpers) helper = std::async(std::launch::async, take_turns);
  take_turns();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace hopsum::mend
