#pragma once

#include <deque>

#include "dedup/files/find.h"
#include "dedup/index/index.h"

namespace hopsum::dedup {

using Indexes = std::deque<Index>;

// The indexes' function, unless the caller chose one. Throws if any index holds the digests of another.
Parameters function_for(const Indexes& indexes, const FunctionChoice& choice);

// From the indexes alone, so the files may have changed since. One file counts once, however many list it.
std::vector<DuplicateGroup> find_indexed_duplicates(const Indexes& indexes, const Filter& filter, Context& context,
                                                    bool with_empty_files);

// For FindOptions::recall.
std::function<std::optional<Bytes>(const Version&)> recall_from(const Indexes& indexes, const Engine& engine);

}  // namespace hopsum::dedup
