// Replaces one file, or restores it. A copy is written beside it, read back from the disk, and renamed only if it has
// the listed digest.
#pragma once

#include "manifest/digest_layout.h"
#include "manifest/update_verdict.h"
#include "repair/folder.h"
#include "repair/source_folders.h"

namespace hopsum::mend {

// What the replacements of one run share. Any number of them may run at once.
struct Workshop {
  Session& session;
  const RepairRequest& request;
  const Folder& folder;
  SavedFile& saved;

  std::mutex mutex = {};  // guards the one below, and the making of folders
  std::vector<std::string> made_folders = {};
};

struct WantedFile {
  std::string name;  // as Folder::locate gives it
  const UpdateEntry& entry;
  const DigestLayout& layout;
  std::vector<SourceFile> copies;
};

struct ReplacedFile {
  uint64_t size = 0;
  std::string source = {}, saved_as = {};  // as in RepairEvent
};

// Throws if it is left as it was.
ReplacedFile replace_file(Workshop& workshop, const WantedFile& wanted);

}  // namespace hopsum::mend
