#pragma once

#include <sys/stat.h>

#include <compare>
#include <mutex>
#include <optional>
#include <string>

#include "input/buffer.h"
#include "input/file_system.h"

namespace hopsum {

// What tells one state of one file from any other, short of reading it.
struct FileVersion {
  uint64_t device = 0, inode = 0, size = 0;
  int64_t modified_ns = 0, changed_ns = 0;

  static FileVersion of(const struct stat& status);

  // Whether any change from `now_ns` on would show as another version. One within the same clock tick might not.
  bool was_settled_at(int64_t now_ns) const;

  // Another mount or another machine may number the device otherwise.
  bool is_same_on_any_mount(FileVersion other) const {
    other.device = device;
    return *this == other;
  }

  auto operator<=>(const FileVersion&) const = default;
};

inline Error file_changed() { return {ErrorKind::kChanged, "the file changed while it was read"}; }

// The clock that file times come from.
int64_t file_clock_ns();

// How a name was come by. What a walk found must still be a regular file, and is a link only if it was one then.
enum class Naming { kGiven, kFound, kFoundLink };

// An open input: a file, a device or a pipe. It is never mapped, since truncation would then kill the process.
// Errors name the cause and leave the file's name to the caller.
class File : public Source {
 public:
  static std::shared_ptr<File> open(const std::string& path, Naming naming = Naming::kGiven,
                                    Caching caching = Caching::kAuto,
                                    const FileSystem& files = FileSystem::of_this_process());

  // What is left of it. Asking for its size uses that up for others, as reading it would.
  static std::shared_ptr<File> standard_input(Caching caching = Caching::kAuto);

  // Another process's, which is never opened again and whose flags stay as they are. Throws unless it is a regular file
  // or a block device that is open for reading.
  static std::shared_ptr<File> borrowed(Descriptor descriptor);

  // Throws for a directory.
  explicit File(Descriptor descriptor, Caching caching = Caching::kAuto);
  ~File() override;

  int descriptor() const { return descriptor_.get(); }
  uint64_t start() const { return start_; }
  mode_t mode() const { return mode_; }
  bool is_regular() const { return S_ISREG(mode_); }
  bool is_block_device() const { return S_ISBLK(mode_); }
  const FileVersion& version() const { return version_; }  // when it was opened

  // Nothing for a pipe, or for a file whose stated size is wrong.
  std::optional<uint64_t> size() const override { return layout().size; }

  void read(uint64_t offset, MutableBytes into) const override;
  size_t read_next(MutableBytes into, const std::atomic<bool>* stop) override;
  size_t read_next(MutableBytes into) { return read_next(into, nullptr); }
  Extent extent_at(uint64_t offset) const override;
  void check_unchanged() const override;
  bool is_cached(uint64_t offset, uint64_t size) const override;
  ByteView read_uncached(uint64_t offset, size_t size, MutableBytes room) const override;
  uint64_t disk() const override { return disk_; }

  // Has the system start fetching these bytes into the page cache.
  void prefetch(uint64_t offset, uint64_t size) const;

 private:
  struct Layout {
    std::optional<uint64_t> size;
    bool trusts_holes = false, is_direct = false;
  };

  // Worked out on first use, since a small file that is read in one go needs none of it.
  const Layout& layout() const;
  std::optional<uint64_t> true_size() const;
  int direct_descriptor() const;

  Descriptor descriptor_;
  Caching caching_;
  mode_t mode_ = 0;
  dev_t disk_ = 0;
  FileVersion version_;
  bool may_have_holes_ = false, is_standard_input_ = false, is_borrowed_ = false;
  uint64_t start_ = 0;     // of the message in the file
  uint64_t position_ = 0;  // of `read_next` in the message

  mutable std::once_flag has_layout_, has_direct_twin_;
  mutable Layout layout_;
  mutable Descriptor direct_twin_;
};

// All of a small file or pipe. Throws past `limit` bytes.
Bytes read_whole(File& file, size_t limit);

}  // namespace hopsum
