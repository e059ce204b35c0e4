// Asking a store what it keeps of many objects.
#pragma once

#include "manifest/digest_layout.h"
#include "manifest/function_guess.h"
#include "storage/stored_checksums.h"

namespace hopsum {

// Calls `ask` for each index below `count`, on enough threads to hide the way to a store. Rethrows what any call
// threw.
void for_each_query(Engine& engine, size_t count, const std::function<void(size_t)>& ask);

// With no checksums if the store gives no answer, or the object no longer has this size. Reading it will then say why.
StoredObject describe_object(StoredChecksums& store, const std::string& path, std::optional<uint64_t> size);

// Null if the object has no such checksum.
const StoredChecksum* find_checksum(const StoredObject& object, const ChecksumFunction& function, uint64_t parts = 0);

struct StoredClaim {
  Bytes claim;      // as DigestLayout::claim_met_by gives it
  bool is_certain;  // as in StoredChecksum
};

// Nothing unless the store has every digest of the layout.
std::optional<StoredClaim> ask_for_claim(StoredChecksums& store, const std::string& path, uint64_t size,
                                         const DigestLayout& layout);

// If the store keeps a listed digest for one of these objects, this leaves only its function among the candidates.
void guess_from_store(StoredChecksums& store, Engine& engine, const std::vector<std::string>& paths,
                      const FunctionGuess::IsListed& is_listed, std::vector<Algorithm>& candidates);

}  // namespace hopsum
