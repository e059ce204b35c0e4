#pragma once

#include "hopsum/engine.h"
#include "hopsum/filter.h"
#include "hopsum/links.h"
#include "input/file.h"

namespace hopsum {

struct FileOutcome;

struct WalkEntry {
  enum class Kind { kFile, kLink, kSpecial, kFiltered, kUnreadable, kFolder, kFolderEnd };

  Kind kind;
  const std::string& path;
  std::string_view relative;                 // to the folder walked
  Version version = {};                      // of a folder, and of a file if asked for
  std::string why = {};                      // it is skipped, or could not be read; for a folder, a kUnreadable follows
  bool is_linked = false;                    // the name is that of a link to it
  std::string target = {};                   // of a link
  ErrorKind failure = ErrorKind::kIo;        // if it could not be read
  std::shared_ptr<FileOutcome> hashed = {};  // ahead, for a FileQueue
  std::string_view remedy = {};

  // Set for a mount point, if versions were asked for: when its folder was made, or 0 if that is not known.
  std::optional<int64_t> mount_born_ns = {};

  std::string entity_tag = {};  // of an object, as its listing gave it, without the quotes

  Error error() const { return {failure, why, remedy}; }  // of one that could not be read
  NameOrigin origin() const { return is_linked ? NameOrigin::kFoundLink : NameOrigin::kFound; }
};

// Says that the files are going to be hashed so, which a daemon does best as it walks.
struct HashAhead {
  std::shared_ptr<const Parameters> parameters;
  Caching caching = Caching::kAuto;
  uint64_t below_size = UINT64_MAX;
  std::function<void()> before_waiting = {};
  bool watches_writes = false;
};

struct WalkOptions {
  Filter filter;
  bool with_versions = false;
  Links links = Links::kNone;
  std::optional<std::string> after =
      {};  // the last relative path of an earlier walk, with a slash if it was a folder's
  std::optional<HashAhead> hash_ahead = {};
};

using Visit = std::function<void(const WalkEntry&)>;

// Visits all under `folder`, in the byte order of the paths, on the calling thread. Other threads list folders ahead.
// It opens only folders, and holds none open. hopsum's own work files count as filtered.
void walk(const std::string& folder, const WalkOptions& options, Engine& engine, const Visit& visit,
          const FileSystem& files = FileSystem::of_this_process());

// The same walk, in steps. Each call of the result visits one more entry, or gives false. `visit` must outlive it.
std::function<bool()> start_walk(const std::string& folder, const WalkOptions& options, Engine& engine,
                                 const Visit& visit, const FileSystem& files = FileSystem::of_this_process());

}  // namespace hopsum
