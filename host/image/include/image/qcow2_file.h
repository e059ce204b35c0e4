// One qcow2 file, of version 2 or 3, as QEMU's specification describes it. Nothing in it is trusted.
#pragma once

#include <array>
#include <mutex>

#include "image/map_file.h"
#include "input/buffer.h"

namespace hopsum {

inline constexpr std::string_view kQcow2Magic = "QFI\xFB";

// Thread-safe. Errors leave the file's name to the caller.
class Qcow2File {
 public:
  // Even as holes, more would take many minutes, and a header of a few bytes could ask for weeks.
  static constexpr uint64_t kMaxDiskSize = uint64_t{64} << 40;

  struct Backing {
    std::string name;
    std::optional<ImageFormat> format;  // older images do not record it
  };

  // Bytes of the disk that are stored alike.
  struct Run {
    enum class Kind { kAbsent, kZeros, kData, kCompressed };

    Kind kind = Kind::kAbsent;
    uint64_t size = 0;
    uint64_t place = 0;  // for kData: its offset in the file, or in the data file if there is one
  };

  explicit Qcow2File(std::shared_ptr<const Source> file);

  uint64_t disk_size() const { return disk_size_; }
  uint64_t cluster_size() const { return uint64_t{1} << cluster_bits_; }
  const std::optional<Backing>& backing() const { return backing_; }

  // The name of the external file that holds its clusters, if it has one. Give that file's size before `run_at`.
  const std::optional<std::string>& data_file() const { return data_file_; }
  void set_data_file_size(uint64_t size) { data_size_ = size; }

  // At least one byte from `offset` on, and at most `limit`. A compressed run stays within its cluster.
  Run run_at(uint64_t offset, uint64_t limit) const;

  // All of the compressed cluster that `offset` lies in.
  void decompress(uint64_t offset, MutableBytes into) const;

 private:
  // The tables are read as they are needed, a page at a time, so that a large image takes no more memory.
  struct Page {
    uint64_t place = UINT64_MAX;
    std::shared_ptr<const Bytes> bytes;
  };

  void read_header();
  void check_features(uint64_t features, ByteView names) const;
  void check_l1_table(uint64_t entries) const;
  void check_within(uint64_t place, uint64_t size, uint64_t file_size, const char* what) const;
  uint64_t l2_span() const { return cluster_size() / entry_size_ * cluster_size(); }
  uint64_t l2_place(uint64_t offset) const;
  ByteView entries_at(uint64_t place, std::shared_ptr<const Bytes>& owner) const;
  Run run_in_cluster(ByteView entry, uint64_t offset) const;

  const std::shared_ptr<const Source> file_;
  uint64_t file_size_ = 0, data_size_ = 0, disk_size_ = 0, l1_place_ = 0, entry_size_ = 8;
  uint32_t version_ = 0, cluster_bits_ = 0;
  bool is_zstd_ = false;
  std::optional<Backing> backing_;
  std::optional<std::string> data_file_;

  mutable std::mutex mutex_;  // guards the one below
  mutable std::array<Page, 61> pages_;
};

// The format that QEMU takes a backing file to have if none is recorded. Throws if that is neither raw nor qcow2.
ImageFormat guess_backing_format(const Source& file, std::string_view name);

}  // namespace hopsum
