// The one job that writes to data. It mends an image by its leaf map, or a folder's files by their manifest.
#pragma once

#include "hopsum/image.h"

namespace hopsum {

struct RepairRequest {
  // Either an image and its map. The image is a raw file or a device.
  std::optional<std::string> image = {}, map = {};
  std::optional<Bytes> expected = {};             // a trusted digest, by which to prove the map first
  std::vector<std::string> allowed_backing = {};  // as in ImageView, for sources that are qcow2

  // Or a manifest, whose names start at the working folder or at `into`.
  std::optional<std::string> manifest = {}, into = {};
  bool zero_terminated = false;
  bool restores_missing = false;
  bool assumes_mounted = false;  // writes even where a drive seems not to be mounted

  // Copies of the image or of the folder, in the order in which they are tried. They may be damaged too.
  std::vector<std::string> sources = {};

  bool syncs = false;  // also overwrites differences that are not damage
  bool saves = true;   // what it overwrites
  std::optional<std::string> save_folder = {};
  bool undoes = false;  // puts back what the last repair saved, and so needs no source
  bool dry_run = false;

  FunctionChoice function = {};
  Caching caching = Caching::kAuto;  // for finding the damage; kAuto counts as kDirectIfAble
};

// What became of a file, or of a range of an image. In a dry run, it is what would become of it.
struct RepairEvent {
  enum class Kind {
    kRepaired,
    kRestored,  // a file that was missing
    kCut,       // the end of an image that was too long
    kUndone,
    kLeft,  // it is still not right
  };

  Kind kind;
  std::string name;
  std::optional<ByteRange> range = {};
  std::optional<Error> error = {};  // why it was left
  std::string source = {};          // of a file; empty if it was pieced together from several copies
  std::string saved_as = {};        // the name that a replaced file now has
};

inline const char* name_of(RepairEvent::Kind kind) {
  return std::array{"repaired", "restored", "cut", "undone", "left"}[static_cast<size_t>(kind)];
}

class RepairListener : public Listener {
 public:
  virtual void on_event(const RepairEvent& /*event*/) {}
};

struct RepairTotals {
  // The target now matches, so a dry run is `ok` only if it has nothing to write. For an undo: all was put back, or
  // could be.
  bool ok = false;

  uint64_t checked_files = 0;
  uint64_t written = 0, left = 0;  // files or ranges
  uint64_t written_bytes = 0;
  std::optional<std::string> saved_path = {};  // of the file of saved bytes, if this run added to it
};

// After a kill or a failure, the same request finishes the work. The session must not use daemons.
RepairTotals repair(Session& session, const RepairRequest& request, RepairListener& listener);

}  // namespace hopsum
