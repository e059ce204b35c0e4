#pragma once

#include <memory>
#include <set>
#include <vector>

#include "support/output_file.h"

namespace hopsum::dedup {

// Files and empty folders that are removed, last first, when this is destroyed.
struct Rollback {
  Rollback() = default;
  Rollback(const Rollback&) = delete;
  Rollback& operator=(const Rollback&) = delete;
  ~Rollback();

  std::vector<std::string> paths;
};

// Copies of any number of files under a folder. No copy and no folder is more open than its original. Unless
// `commit_together` succeeds, it removes all that it made.
class OutputFolder {
 public:
  struct Entry {
    std::string input, name;  // the name is within the folder; the folders in it are those that end the input's path
  };

  // Makes the folders. Throws if two entries would get one name, or if a name is taken.
  OutputFolder(const std::string& folder, std::vector<Entry> entries);

  const std::string& path(size_t entry) const { return entries_[entry].name; }

  // These may be called for different entries at once. The first gives a descriptor that lasts until the second.
  int open(size_t entry);
  void close(size_t entry);

  // Other processes write their copies in a private scratch folder, and each finished copy is then adopted.
  std::string make_scratch();
  void adopt(size_t entry, const std::string& copy);

 private:
  friend void commit_together(OutputFolder* folder, std::vector<OutputFile*> files);

  struct Scratch {
    ~Scratch();

    std::string path;
  };

  void make_folders();
  void make_folder(const std::string& path, const std::set<std::string>& originals);
  void restrict_existing(const std::string& path, const std::set<std::string>& originals) const;
  void name_copies();
  void keep();

  const std::string folder_;  // with its slash
  std::vector<Entry> entries_;
  Rollback folders_;
  std::optional<WorkFile> lock_;  // since finished work files are closed, and so not locked themselves
  std::optional<Scratch> scratch_;
  Rollback files_;
  std::vector<std::unique_ptr<WorkFile>> open_;
};

// Gives all of a run's outputs their final names, or none. The folder and any of the files may be null.
void commit_together(OutputFolder* folder, std::vector<OutputFile*> files);

}  // namespace hopsum::dedup
