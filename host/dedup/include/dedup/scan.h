#pragma once

#include "dedup/grouping/grouping.h"
#include "engine/io_tasks.h"
#include "storage/storage.h"

namespace hopsum::dedup {

class Cutter;

// What every kind of deduplication works with.
struct Context {
  Engine& engine;
  Storage& storage;
  Cutter& cutter;
  Parameters parameters;
  std::function<Groups(ByteView digests, size_t digest_size)> group;
  std::function<void(const std::string& path, const std::string& why)> on_failure;

  // Of a regular file or a folder.
  std::optional<PathStatus> status_or_failure(const std::string& path) const;
};

struct ScannedFile {
  std::string path;
  Version version;
  size_t folder;  // kNoFolder for a file that was named
  NameOrigin origin = NameOrigin::kFound;
  size_t argument = 0;                                      // which of the scan's paths led to it
  std::function<std::shared_ptr<File>()> open_stream = {};  // for standard input, which has no path or version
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

// In the order of `paths`.
Scan scan(const std::vector<std::string>& paths, WalkOptions options, const Context& context);

// The inputs and the other data that they are held against, as one scan in which the other data comes first.
struct Comparison {
  Scan scanned;
  size_t first_input = 0;  // among its files
  std::vector<std::string> other_paths = {};

  // A file that both scans reached, since one's path lies within the other's, goes to the inner path.
  static Comparison of(Scan inputs, const std::vector<std::string>& input_paths, Scan others,
                       const std::vector<std::string>& other_paths, Storage& storage);

  std::span<const ScannedFile> inputs() const { return std::span(scanned.files).subspan(first_input); }
};

// With any that lies inside another moved after it, so that a scan sees the outer one whole.
std::vector<std::string> outermost_first(std::vector<std::string> paths, Storage& storage);

// Takes out of a scan each file that a stacked or network mount shows a second time, under another device number.
void drop_second_views(Scan& scanned, Storage& storage);

// These throw unless the file is still the version that was scanned.
std::shared_ptr<File> open_scanned(const ScannedFile& scanned, const FileSystem& files);
void read_scanned(const ScannedFile& scanned, std::initializer_list<std::pair<uint64_t, MutableBytes>> parts,
                  const FileSystem& files);

}  // namespace hopsum::dedup
