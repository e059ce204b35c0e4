#pragma once

#include "dedup/scan.h"

namespace hopsum::dedup {

struct DuplicateSet {
  Bytes digest;
  uint64_t size = 0;  // of each member
  std::vector<std::string> paths;
  std::vector<std::string> hosts = {};  // for each path, if it comes from an index

  uint64_t waste() const { return size * (paths.size() - 1); }
};

// The largest waste first.
void sort_by_waste(std::vector<DuplicateSet>& sets);

struct FindOptions {
  bool with_empty_files = false;
  // The digest of this version of a file, if it is known already.
  std::function<std::optional<Bytes>(const FileVersion&)> recall = {};
  // Hears how many bytes will be hashed in full.
  std::function<void(uint64_t)> on_planned = {};
};

// Narrows by size, then by a sample, and then decides by the full digest.
std::vector<DuplicateSet> find_duplicate_files(const Scan& scanned, const Context& context, const FindOptions& options);

// Folders with the same names and contents all the way down, and with nothing skipped. What merely lies inside such
// folders is not listed again. `files` is the result above.
std::vector<DuplicateSet> find_duplicate_folders(const Scan& scanned, const std::vector<DuplicateSet>& files,
                                                 const Parameters& parameters);

}  // namespace hopsum::dedup
