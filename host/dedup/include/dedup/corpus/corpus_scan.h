#pragma once

#include "dedup/scan.h"

namespace hopsum::dedup {

// The shards of a corpus, and of the other data that it is compared against, by the rule of `walk_corpus`. The
// selection's patterns are for the corpus alone. Throws if one of `other_paths` has no file.
Comparison scan_corpus(const std::vector<std::string>& paths, const std::vector<std::string>& other_paths,
                       const Selection& selection, ScanContext& context, const Filter& other_filter = {});

// A file in a folder keeps its path within that, and one that was named keeps the last part of that name.
std::string name_of_copy(const ScannedFile& file, const std::vector<std::string>& paths);

}  // namespace hopsum::dedup
