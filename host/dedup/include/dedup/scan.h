#pragma once

#include "dedup/context.h"

namespace hopsum::dedup {

struct ScannedFile {
  std::string path;
  Version version;
  size_t folder;  // kNoFolder for a file that was named
  NameOrigin origin = NameOrigin::kFound;
  size_t argument = 0;                                        // which of the scan's paths led to it
  std::function<std::shared_ptr<Source>()> open_stream = {};  // for standard input, which has no path or version
  bool is_other_data = false;
};

struct ScannedFolder {
  std::string path;
  size_t parent;
  bool is_complete = true;  // none of its own entries was skipped, for any reason
};

inline constexpr size_t kNoFolder = SIZE_MAX;

// Each regular file once, however many links and arguments lead to it. A folder comes before all that it holds.
struct Scan {
  std::vector<std::string> paths;  // that were given
  std::vector<ScannedFile> files = {};
  std::vector<ScannedFolder> folders = {};
  Skipped skipped = {};
  std::vector<bool> has_files = std::vector<bool>(paths.size());  // for each path, counting second names
};

uint64_t total_size(std::span<const ScannedFile> files);

// Each with a slash, so that what lies within it starts with it.
std::vector<std::string> real_paths(const std::vector<std::string>& paths, Storage& storage);

// In the order of `paths`. `walk_folder` walks the one with that index, and asks for versions. Of a file's names, the
// first that needs no symbolic link is kept.
Scan scan(const std::vector<std::string>& paths, ScanContext& context,
          const std::function<void(size_t argument, const Visit&)>& walk_folder);

// This follows no link, and takes a path that lies inside another last, so that the outer one is whole.
Scan scan_files(const std::vector<std::string>& paths, const Filter& filter, ScanContext& context);

// The inputs and the other data that they are held against, as one scan in which the other data comes first.
struct Comparison {
  Scan scanned;
  size_t first_input = 0;  // among its files
  std::vector<std::string> other_paths = {};

  // A file that both scans reached, since one's path lies within the other's, goes to the inner path. If the outer
  // scan left that path out, a file that both found without a symbolic link has two names, and is on both sides.
  static Comparison of(Scan inputs, Scan others, Storage& storage, bool left_out_inner_paths = false);

  std::span<const ScannedFile> inputs() const { return std::span(scanned.files).subspan(first_input); }
};

// Takes out of a scan each file that a stacked or network mount shows a second time, under another device number.
void drop_second_views(Scan& scanned, Storage& storage);

// Throws unless the file is still the version that was scanned.
std::shared_ptr<Source> open_scanned(const ScannedFile& scanned, Storage& storage);

}  // namespace hopsum::dedup
