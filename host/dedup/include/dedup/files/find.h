#pragma once

#include "dedup/scan.h"

namespace hopsum::dedup {

struct DuplicateSet {
  Bytes digest;
  uint64_t size = 0;  // of each member
  std::vector<std::string> paths;
  std::vector<std::string> hosts = {};  // for each path, if it comes from an index
  std::vector<uint64_t> own_bytes =
      {};  // for each path, what deleting it would free; unknown if it comes from an index

  // What keeping only the first would free.
  uint64_t waste() const;
};

// The largest waste first.
void sort_by_waste(std::vector<DuplicateSet>& sets);

struct FindOptions {
  bool with_empty_files = false;
  // The digest that this version of a file is said to have. It can only rule the file out.
  std::function<std::optional<Bytes>(const Version&)> recall = {};
  // Hears how many bytes will be hashed in full.
  std::function<void(uint64_t)> on_planned = {};
  // Hears of a name that is left out, since it may be another way to a file in its group.
  std::function<void(const std::string& path, const std::string& other)> on_view = {};
  // The same, for an input that is also a file of the data that it is held against.
  std::function<void(const std::string& path, const std::string& other)> on_same_file = {};
  // The scan's files from this one on are hashed even if nothing else is like them.
  size_t hash_all_from = SIZE_MAX;
  // Hears of each file that was hashed in full.
  std::function<void(const ScannedFile&, ByteView digest)> on_digest = {};
};

// Narrows by size, then by a sample, and then decides by the full digest, as read now.
std::vector<DuplicateSet> find_duplicate_files(const Scan& scanned, const Context& context, const FindOptions& options);

// Folders with the same names and contents all the way down, and with nothing skipped. What merely lies inside such
// folders is not listed again. `files` is the result above.
std::vector<DuplicateSet> find_duplicate_folders(const Scan& scanned, const std::vector<DuplicateSet>& files,
                                                 const Parameters& parameters);

}  // namespace hopsum::dedup
