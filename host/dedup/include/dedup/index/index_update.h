#pragma once

#include "dedup/files/find.h"
#include "dedup/index/index.h"

namespace hopsum::dedup {

struct UpdateCounts {
  uint64_t unchanged = 0, hashed = 0, hashed_bytes = 0, dropped = 0, kept = 0;
};

// Hashes what is new or may have changed under `paths`, and drops what is gone from the folders that could be listed.
// Unless `drops_absent`, what seems to be on a drive that is not mounted is kept, and reported as a failure.
UpdateCounts update_index(Index& index, const std::vector<std::string>& paths, const Filter& filter,
                          const Context& context, bool drops_absent = false);

// From the indexes alone, so the files may have changed since. One file counts once, however many list it.
std::vector<DuplicateSet> find_indexed_duplicates(std::span<const std::unique_ptr<Index>> indexes, const Filter& filter,
                                                  const Context& context, bool with_empty_files);

// For FindOptions::recall.
std::function<std::optional<Bytes>(const Version&)> recall_from(std::span<const std::unique_ptr<Index>> indexes);

}  // namespace hopsum::dedup
