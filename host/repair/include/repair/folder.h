// The folder that a repair by manifest writes in, and never outside.
#pragma once

#include "repair/io.h"
#include "repair/saved_file.h"

namespace hopsum::mend {

// A name in a folder that is held open, so that no link can take the folder's place.
struct Place {
  Descriptor folder;
  std::string name;

  std::string path() const { return path_of(folder.get()) + '/' + name; }
  std::optional<struct stat> status() const;  // of a link itself; nothing if there is no such name
  Descriptor open() const;                    // for reading; throws unless it is a regular file
  void sync() const;
};

// Names in it are relative, and free of links.
class Folder {
 public:
  explicit Folder(const RepairRequest& request);

  const std::string& path() const { return path_; }  // its real one, with a slash at the end
  SavedFile open_saved_file() const;

  // The name of what `path` leads to, which need not exist. Nothing if that is outside.
  std::optional<std::string> locate(const std::string& path) const;

  // Is given the place of a folder that is missing on the way, and that folder's own name from the top.
  using MakeFolder = std::function<void(const Place&, const std::string& name)>;

  // Nothing if a folder on the way is missing, and there is no `make`.
  std::optional<Place> find(const std::string& name, const MakeFolder& make = {}) const;

  // Those of them that are empty.
  void remove_folders(std::vector<std::string> names) const;

 private:
  const RepairRequest& request_;
  Descriptor descriptor_;
  std::string path_;
};

// The record of a file that is about to be replaced or restored.
struct Replacement {
  std::string name;
  uint32_t number = 0;  // in the name under which the old file is kept; 0 if there was none
  Version former = {}, written = {};
  Bytes digest = {};  // KT128, of what was written

  // Where the old file goes, if it is now at `path`.
  std::string kept_path(const std::string& path) const;

  Bytes pack() const;
  static Replacement unpack(Unpacker fields);

  // Takes back what a run had begun of it, if that was killed or failed.
  void recover(const Folder& folder) const;
};

// What runs on a folder have recorded, in order.
struct FolderHistory {
  FolderHistory(const SavedFile& saved, std::span<const SavedFile::Run> runs);

  std::vector<std::string> made_folders;
  std::vector<Replacement> replacements;
  bool is_whole = true;
};

}  // namespace hopsum::mend
