// What a comparison of two folders knows of their files.
#pragma once

#include "storage/storage.h"
#include "storage/stored_checksums.h"

namespace hopsum {

struct ComparedFile {
  std::string name;  // within its folder
  NameOrigin origin = NameOrigin::kFound;
  Version version = {};
  std::string entity_tag = {};  // of an object, as it was listed
  std::string identity = {};    // a link's target, or the digest once the file has been read
  std::optional<Error> error = {};

  // What the store's checksums have shown.
  ComparedFile* twin = nullptr;  // a file with the same content, which has no twin itself
  bool has_no_equal = false;     // on the other side of its group
  bool is_judged_by_store = false, is_weakly_proved = false;

  bool is_link = false;
  bool is_hidden = false;  // by something that cannot be read, so it may not be there at all
  bool is_to_be_read = false;

  uint64_t size() const { return version.size(); }
};

struct ComparedFolder {
  std::string path;                        // with a slash at the end
  std::shared_ptr<StoredChecksums> store;  // null unless the files are a store's objects
  std::vector<ComparedFile> files = {};    // sorted by name

  std::string path_of(const ComparedFile& file) const { return path + file.name; }
};

// Files of one size, from both sides, that may have the same content: two of one name, or those that may have moved.
struct FileGroup {
  std::array<std::vector<ComparedFile*>, 2> sides;
  bool has_one_name = false;
};

struct StoreMatchOptions {
  std::optional<Algorithm> only;  // if it is set, no checksum of another function counts
  Caching caching;
};

// Finds out what it can within each group, and downloads nothing. At least one side must be a store's.
void match_by_stored_checksums(Session& session, const std::array<ComparedFolder, 2>& folders,
                               std::span<const FileGroup> groups, const StoreMatchOptions& options);

}  // namespace hopsum
