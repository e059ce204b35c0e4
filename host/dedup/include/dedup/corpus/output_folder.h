#pragma once

#include <memory>
#include <vector>

#include "support/output_file.h"

namespace hopsum::dedup {

// Any number of new files under a folder, none of which has its name until all are whole. Unless it is committed, it
// takes away all that it made.
class OutputFolder {
 public:
  struct Entry {
    std::string input, name;  // the first sets its permissions, and the second is within the folder
  };

  // Makes the folders. Throws if two entries would get one name, or if a name is taken.
  OutputFolder(const std::string& folder, std::vector<Entry> entries);

  const std::string& path(size_t entry) const { return entries_[entry].name; }

  // These may be called for different entries at once. The first gives a descriptor that lasts until the second.
  int open(size_t entry);
  void close(size_t entry);

  void commit();

  // Names are given one by one. A run that is killed meanwhile leaves this mark, by which the next takes them back.
  static std::string mark_in(const std::string& folder);
  static void undo_unfinished(const std::string& folder);

 private:
  // Removed in reverse order.
  struct Made {
    Made() = default;
    Made(const Made&) = delete;
    Made& operator=(const Made&) = delete;
    ~Made();

    std::vector<std::string> paths;
  };

  void make_folders_above(const std::string& path, const std::string& input);

  const std::string folder_;  // with its slash
  std::vector<Entry> entries_;
  Made folders_;
  std::optional<WorkFile> lock_;  // since finished work files are closed, and so not locked themselves
  Made files_;
  std::vector<std::unique_ptr<WorkFile>> open_;
};

}  // namespace hopsum::dedup
