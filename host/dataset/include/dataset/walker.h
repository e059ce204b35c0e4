#pragma once

#include <string>
#include <vector>

#include "hopsum/engine.h"
#include "input/file.h"

namespace hopsum {

// Shell patterns. One with no slash is matched against an entry's own name, and any other against its path from the
// folder walked. An excluded folder is not entered; if there are includes, a file is kept only if it or a folder
// above it matches one.
struct Filter {
  std::vector<std::string> includes, excludes;

  bool admits(const std::string& relative, bool is_folder) const;
  bool admits_with_its_folders(const std::string& relative) const;
};

struct WalkEntry {
  enum class Kind { kFile, kLink, kSpecial, kFiltered, kUnreadable, kFolder, kFolderEnd };

  Kind kind;
  const std::string& path;
  std::string_view relative;  // to the folder walked
  FileVersion version = {};   // of a file or a folder, if asked for
  std::string why = {};       // it is skipped, or could not be read
};

struct WalkOptions {
  Filter filter;
  bool with_versions = false;
};

// Visits all under `folder`, in the byte order of the paths, on the calling thread. Other threads list folders ahead.
// It follows no link, opens only folders, and holds none open.
void walk(const std::string& folder, const WalkOptions& options, Engine& engine,
          const std::function<void(const WalkEntry&)>& visit);

bool is_folder(const std::string& path);

// The bytes in these files, devices and folders, as far as can be told. It gives up once `stop` is set.
uint64_t measure(const std::vector<std::string>& paths, const Filter& filter, const std::atomic<bool>& stop);

}  // namespace hopsum
