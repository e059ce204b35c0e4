// The rule for which files of a folder are shards.
#pragma once

#include "hopsum/dedup.h"
#include "storage/storage.h"

namespace hopsum::dedup {

struct CorpusFolder {
  std::string path;
  Selection selection;

  // Paths within the folder that were given too, each with a slash at its end: for the same dataset, and for the one
  // that this is compared with.
  std::vector<std::string> included = {}, left_out = {};

  std::string_view remedy = {};  // for a hidden name
};

// Walks a folder without its side files and side folders, and counts those in `skipped`. An entry counts as
// linked if any folder on the way to it is. It throws if it finds a table with a transaction log, an unfinished output,
// or a hidden name that no pattern includes or excludes.
void walk_corpus(Storage& storage, const CorpusFolder& folder, const Visit& visit, Skipped& skipped);

// For files that are named one by one, as by a shell's pattern. Throws if one is part of an unfinished output.
void refuse_unfinished_files(Storage& storage, const std::vector<std::string>& real_paths);

}  // namespace hopsum::dedup
