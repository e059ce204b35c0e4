#pragma once

#include "dataset/walker.h"
#include "dedup/grouping.h"
#include "engine/io_tasks.h"

namespace hopsum::dedup {

// What every kind of deduplication works with.
struct Context {
  Engine& engine;
  Parameters parameters;
  std::function<Groups(ByteView digests, size_t digest_size)> group;
  std::function<void(const std::string& path, const std::string& why)> on_failure;
};

struct ScannedFile {
  std::string path;
  FileVersion version;
  size_t folder;  // kNoFolder for a file that was named
};

struct ScannedFolder {
  std::string path;
  size_t parent;
  bool is_complete = true;  // none of its own entries was skipped, for any reason
};

inline constexpr size_t kNoFolder = SIZE_MAX;

// Each regular file once, however many links and arguments lead to it. A folder comes before all that it holds.
struct Scan {
  std::vector<ScannedFile> files;
  std::vector<ScannedFolder> folders;
  uint64_t links = 0, special_files = 0, repeats = 0;  // passed over

  uint64_t total_size() const;
};

Scan scan(const std::vector<std::string>& paths, const Filter& filter, const Context& context);

// Reads parts of a scanned file, and throws unless it is still the version that was scanned.
void read_scanned(const ScannedFile& file, std::initializer_list<std::pair<uint64_t, MutableBytes>> parts);

}  // namespace hopsum::dedup
