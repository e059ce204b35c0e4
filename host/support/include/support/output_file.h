#pragma once

#include "support/work_file.h"

namespace hopsum {

// An output that appears whole or not at all: it is written to a work file, which then takes its name.
class OutputFile {
 public:
  // Refuses anything but a regular file, and an existing one unless `may_replace`.
  OutputFile(const std::string& path, bool may_replace, mode_t mode = 0666, const WorkKind& kind = kTextPart);

  const std::string& path() const { return path_; }
  bool replaces() const { return replaced_.has_value(); }
  WorkFile& work() { return work_; }

  // Throws if `input` is the file that this would replace.
  void check_is_not(const std::string& input);

  // Without `durable`, a power cut soon after may leave it torn: only for a format that shows that.
  void commit(bool durable = true);

 private:
  std::string path_;
  mode_t mode_;
  std::optional<FileId> replaced_;
  WorkFile work_;
};

// Gives a new file the owner, group, access list and mode of the one at `path`, as far as it may and within `limit`.
void take_permissions_of(const std::string& path, int descriptor, mode_t limit);

// Like rename(2), but it fails with EEXIST rather than replace anything.
int rename_to_new_name(const char* from, const char* to);

// The permissions with which `output` can be read by no one who cannot read `input`. Both may be folders, and an
// output folder that exists ends in a slash.
mode_t mode_no_more_open_than(const std::string& input, const std::string& output);

}  // namespace hopsum
