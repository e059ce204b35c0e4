#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "input/descriptor.h"

namespace hopsum {

// Which file a name leads to.
struct FileId {
  uint64_t device = 0, inode = 0;

  static std::optional<FileId> of(const std::string& path);  // "-" is standard input
  static std::optional<FileId> of(int descriptor);
  auto operator<=>(const FileId&) const = default;
};

// A file of hopsum's own beside an output, which one run at a time may have.
// It keeps what a killed run left in it, and is removed when destroyed unless it is kept.
class WorkFile {
 public:
  explicit WorkFile(std::string path, mode_t mode = 0600);
  WorkFile(const WorkFile&) = delete;
  WorkFile& operator=(const WorkFile&) = delete;
  ~WorkFile();

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_.get(); }
  void keep(bool kept = true) { kept_ = kept; }

 private:
  std::string path_;
  Descriptor descriptor_;
  bool kept_ = false;
};

// An output that appears whole or not at all: it is written to a work file, which then takes its name.
class OutputFile {
 public:
  // Refuses anything but a regular file, and an existing one unless `may_replace`.
  OutputFile(const std::string& path, bool may_replace, mode_t mode = 0666);

  const std::string& path() const { return path_; }
  bool replaces() const { return replaced_.has_value(); }
  WorkFile& work() { return work_; }

  // Throws if `input` is the file that this would replace.
  void check_is_not(const std::string& input);

  // Without `durable`, a power cut soon after may leave it torn: only for a format that shows that.
  void commit(bool durable = true);

 private:
  std::string path_;
  std::optional<FileId> replaced_;
  WorkFile work_;
};

inline constexpr const char* kPartSuffix = ".hopsum-part";

}  // namespace hopsum
