// The reading and writing that all of a repair shares.
#pragma once

#include "hopsum/image.h"
#include "storage/storage.h"

namespace hopsum::mend {

// Writes fail with this, which tells a full disk from a bad source.
class WriteError : public Error {
 public:
  explicit WriteError(const Error& error) : Error(error) {}
};

// Throws WriteError with what errno says if `result` is negative.
void check_write(int64_t result, const char* context = "cannot write");

void write_at(int descriptor, uint64_t offset, ByteView bytes);

// Calls `visit` for each run of pages that are all zeros, and for each run between those. `bytes` lie at `offset`.
void split_at_zero_pages(uint64_t offset, ByteView bytes,
                         const std::function<void(uint64_t offset, ByteView run, bool is_zero)>& visit);

// Calls `visit` for the parts of `range` between multiples of `step`.
void in_steps(ByteRange range, uint64_t step, const std::function<void(ByteRange)>& visit);

bool is_zero(ByteView bytes);
bool has_holes(int descriptor);
struct stat status_of(int descriptor);

void sync_folder(const std::string& path);

// False if this user may not.
bool set_modification_time(int descriptor, const Version& version);

// A name that leads to this very file or folder, whatever happens to its other names.
inline std::string path_of(int descriptor) { return "/proc/thread-self/fd/" + std::to_string(descriptor); }

// The ranges within `range` that are not holes.
std::vector<ByteRange> data_in(const Source& source, ByteRange range);

// Reads no more of the source than it must. What lies past the source's end reads as zeros.
void read_sparingly(const Source& source, uint64_t offset, MutableBytes into);

bool holds_only_zeros(const Source& source, ByteRange range);

// Syncs the file, and opens it so that these ranges are read from the disk and not from memory.
std::shared_ptr<Source> reopen_from_disk(Storage& storage, int descriptor, const std::vector<ByteRange>& ranges);
inline Error read_back_differs() { return {ErrorKind::kIo, "what was written reads back differently from the disk"}; }

// Calls `work` for each index below `count`, on up to `width` threads. Rethrows what any call threw.
void side_by_side(size_t count, size_t width, const std::function<void(size_t)>& work);

}  // namespace hopsum::mend
