#pragma once

#include "dataset/filter.h"
#include "hopsum/engine.h"
#include "input/file.h"

namespace hopsum {

// Which symbolic links a walk follows. One leads outside if the walk would not reach its target by itself.
enum class Links {
  kNone,
  kRefuseOutside,  // one that leads outside is an error
  kFilesOutside,   // one to a file outside is that file, and one to a folder outside is an error
  kAll,            // one that leads nowhere, or round in a loop, is an error
};

struct WalkEntry {
  enum class Kind { kFile, kLink, kSpecial, kFiltered, kUnreadable, kFolder, kFolderEnd };

  Kind kind;
  const std::string& path;
  std::string_view relative;  // to the folder walked
  FileVersion version = {};   // of a folder, and of a file if asked for
  std::string why = {};       // it is skipped, or could not be read
  bool is_linked = false;     // the name is that of a link to it
  std::string target = {};    // of a link

  Naming naming() const { return is_linked ? Naming::kFoundLink : Naming::kFound; }
};

struct WalkOptions {
  Filter filter;
  bool with_versions = false;
  Links links = Links::kNone;
};

using Visit = std::function<void(const WalkEntry&)>;

// Visits all under `folder`, in the byte order of the paths, on the calling thread. Other threads list folders ahead.
// It opens only folders, and holds none open. hopsum's own work files count as filtered.
void walk(const std::string& folder, const WalkOptions& options, Engine& engine, const Visit& visit,
          const FileSystem& files = FileSystem::of_this_process());

}  // namespace hopsum
