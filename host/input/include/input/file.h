#pragma once

#include <sys/stat.h>

#include <mutex>
#include <optional>
#include <string>

#include "input/buffer.h"
#include "input/file_system.h"
#include "input/version.h"

namespace hopsum {

inline Error file_changed() { return {ErrorKind::kChanged, "the file changed while it was read"}; }

// Whether a name was given or was found by a walk. What a walk found must still be a regular file when it is opened,
// and may be a link only if it was one then.
enum class NameOrigin { kGiven, kFound, kFoundLink };

// An open input: a file, a device or a pipe. It is never mapped, since truncation would then kill the process.
// Errors name the cause and leave the file's name to the caller.
class File : public Source {
 public:
  static std::shared_ptr<File> open(const std::string& path, NameOrigin origin = NameOrigin::kGiven,
                                    Caching caching = Caching::kAuto,
                                    const FileSystem& files = FileSystem::of_this_process());

  // The part that has not been read yet. Asking for its size moves its offset to the end, as reading it would.
  static std::shared_ptr<File> standard_input(Caching caching = Caching::kAuto);

  // A descriptor from another process. It is never reopened, and its flags stay as they are. Throws unless it is a
  // regular file or a block device that is open for reading.
  static std::shared_ptr<File> borrowed(Descriptor descriptor);

  // Throws for a directory.
  explicit File(Descriptor descriptor, Caching caching = Caching::kAuto);
  ~File() override;

  int descriptor() const { return descriptor_.get(); }
  mode_t mode() const { return mode_; }
  bool is_regular() const { return S_ISREG(mode_); }
  bool is_block_device() const { return S_ISBLK(mode_); }
  uint64_t allocated_bytes() const { return allocated_bytes_; }
  const Version& version() const { return version_; }  // when it was opened

  // Nothing for a pipe, or for a file whose stated size is wrong.
  std::optional<uint64_t> size() const override { return layout().size; }

  void read(uint64_t offset, MutableBytes into) const override;
  size_t read_next(MutableBytes into, const std::atomic<bool>* stop) override;
  size_t read_next(MutableBytes into) { return read_next(into, nullptr); }
  Extent extent_at(uint64_t offset) const override;
  void check_unchanged() const override;
  bool is_cached(uint64_t offset, uint64_t size) const override;
  ByteView read_uncached(uint64_t offset, size_t size, MutableBytes room) const override;
  uint64_t disk() const override { return is_remote() ? kRemoteDisk : disk_; }
  Location location() const override { return {descriptor(), start_}; }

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
  bool is_direct() const { return caching_ != Caching::kAuto && layout().is_direct; }
  bool is_remote() const;
  void check_ends_at(uint64_t offset) const;
  int direct_descriptor() const;

  Descriptor descriptor_;
  Caching caching_;
  mode_t mode_ = 0;
  dev_t disk_ = 0;
  Version version_;
  uint64_t allocated_bytes_ = 0;
  bool may_have_holes_ = false, is_standard_input_ = false, is_borrowed_ = false;
  uint64_t start_ = 0;     // of the message in the file
  uint64_t position_ = 0;  // of `read_next` in the message

  mutable std::once_flag has_layout_, knows_mount_, has_direct_twin_;
  mutable Layout layout_;
  mutable bool is_remote_ = false;
  mutable Descriptor direct_twin_;
  mutable size_t direct_alignment_ = 0;
};

// An open input, and the state that it was in when it was opened.
struct Opened {
  std::shared_ptr<Source> source;
  Version version = {};
  uint64_t allocated_bytes = version.size();  // less if it has holes

  static Opened of(const std::shared_ptr<File>& file) { return {file, file->version(), file->allocated_bytes()}; }

  // Unknown for a device, a pipe or a file whose stated size is wrong, since their versions do not follow their bytes.
  Version version_of_content() const { return source->size() == version.size() ? version : Version(); }
};

// All of a small file or pipe. Throws past `limit` bytes.
Bytes read_whole(File& file, size_t limit);

}  // namespace hopsum
