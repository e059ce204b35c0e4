#pragma once

#include "dedup/scan.h"

namespace hopsum::dedup {

// The largest waste first.
void sort_by_waste(std::vector<DuplicateGroup>& sets);

struct FindOptions {
  bool with_empty_files = false;
  // The digest that an index has for this version of a file. It is used only to rule the file out.
  std::function<std::optional<Bytes>(const Version&)> recall = {};
  // The scan's files from this one on are hashed even if nothing else is like them.
  size_t hash_all_from = SIZE_MAX;
  // Called for each file that was hashed in full.
  std::function<void(const ScannedFile&, ByteView digest)> on_digest = {};
};

// Narrows by size, then by a sample, and then decides by the full digest, as read now.
std::vector<DuplicateGroup> find_duplicate_files(const Scan& scanned, Context& context, const FindOptions& options);

// Folders with the same names and contents all the way down, and with nothing skipped. What merely lies inside such
// folders is not listed again. `files` is the result above.
std::vector<DuplicateGroup> find_duplicate_folders(const Scan& scanned, const std::vector<DuplicateGroup>& files,
                                                   const Parameters& parameters);

}  // namespace hopsum::dedup
