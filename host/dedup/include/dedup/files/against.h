// Which files are already in other data.
#pragma once

#include "dedup/digest_set.h"
#include "dedup/files/find.h"

namespace hopsum::dedup {

struct AgainstOptions {
  FindOptions find;
  bool has_other_data = false;  // scanned or in sets; without, the result is the duplicates among the inputs
  std::vector<std::string> digest_sets = {};
  DigestSetWriter* saved = nullptr;  // gets each distinct digest of the inputs
};

// Each set is one file of the other data, or else a set of digests, and then the inputs that equal it.
std::vector<DuplicateSet> find_files_against(Comparison data, const Context& context, const AgainstOptions& options);

}  // namespace hopsum::dedup
