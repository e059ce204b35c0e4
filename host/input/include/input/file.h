#pragma once

#include <sys/stat.h>

#include <compare>
#include <optional>
#include <string>

#include "input/descriptor.h"
#include "input/source.h"

namespace hopsum {

// What tells one state of one file from any other, short of reading it.
struct FileVersion {
  uint64_t device = 0, inode = 0, size = 0;
  int64_t modified_ns = 0, changed_ns = 0;

  static FileVersion of(const struct stat& status);

  // Whether any change from `now_ns` on would show as another version. One within the same clock tick might not.
  bool was_settled_at(int64_t now_ns) const;

  auto operator<=>(const FileVersion&) const = default;
};

inline Error file_changed() { return {ErrorKind::kChanged, "the file changed while it was read"}; }

// The clock that file times come from.
int64_t file_clock_ns();

enum class Caching {
  kCached,
  kDirect,          // bypass the page cache, or fail
  kDirectWhenCold,  // bypass it for a large file that is not in it
};

// An open input: a file, a device or a pipe. It is never mapped, since truncation would then kill the process.
// Errors name the cause and leave the file's name to the caller.
class File : public Source {
 public:
  static std::shared_ptr<File> open(const std::string& path);
  static std::shared_ptr<File> standard_input();

  // For a name that was met, not given: follows no link, and throws unless it is still a regular file.
  static std::shared_ptr<File> open_regular(const std::string& path);

  // Throws for a directory.
  explicit File(Descriptor descriptor);
  ~File() override;

  mode_t mode() const { return mode_; }
  bool is_regular() const { return S_ISREG(mode_); }
  bool is_block_device() const { return S_ISBLK(mode_); }
  const FileVersion& version() const { return version_; }  // when it was opened

  // Readies the file for `read` and returns its size. Returns nothing for a pipe, or a file whose stated size is
  // wrong: those are for `read_next`.
  std::optional<uint64_t> prepare_ranges(Caching caching = Caching::kCached);

  // The next bytes in order. Fills `into` unless the input ends; a short read that stops at `expected_end` is the end.
  size_t read_next(MutableBytes into, std::optional<size_t> expected_end = {});

  // Moves the position that `read_next`, and other processes with this descriptor, go on from.
  void seek_to_end();

  // Throws if a regular file has changed since it was opened.
  void check_unchanged() const;

  void read(uint64_t offset, MutableBytes into) const override;
  Extent extent_at(uint64_t offset) const override;
  bool prefers_order() const override { return prefers_order_; }

 private:
  size_t read_at(uint64_t offset, MutableBytes into) const;
  bool enable_direct();

  Descriptor descriptor_;
  mode_t mode_ = 0;
  dev_t disk_ = 0;
  FileVersion version_;
  bool may_have_holes_ = false, trusts_holes_ = false, prefers_order_ = false, direct_ = false;
};

// Whether the block device with this number says that it spins.
bool is_spinning_disk(dev_t disk);

// All of a small file or pipe. Throws past `limit` bytes.
Bytes read_whole(File& file, size_t limit);

}  // namespace hopsum
