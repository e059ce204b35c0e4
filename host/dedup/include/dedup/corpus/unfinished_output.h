// How the output of a run that has not finished is recognized, and how the next run clears it away.
#pragma once

#include <vector>

#include "support/work_file.h"

namespace hopsum::dedup {

// The work files of a folder of copies: the lock, which is there for the whole run; other processes' scratch folder;
// and the NamingRecord.
inline constexpr const char *kFolderLock = ".unfinished", *kFolderScratch = ".scratch", *kNamingRecord = ".names";

// Whether an entry of this name shows that its folder is unfinished.
bool marks_unfinished_folder(std::string_view name);

// Outputs get their final names one by one. This lists them meanwhile, so that a run that is killed can be undone.
class NamingRecord {
 public:
  struct Entry {
    std::string work_path;
    std::string name;  // within the folder of copies; empty for any other output
  };

  // `first_output` is the folder of copies with its slash, or else the first file.
  NamingRecord(const std::string& first_output, const std::vector<Entry>& entries);

 private:
  WorkFile file_;
};

// Removes what a killed run left of these outputs, but nothing that has changed since. Throws if that run is alive.
void undo_unfinished(const std::optional<std::string>& folder, const std::vector<std::string>& files);

}  // namespace hopsum::dedup
