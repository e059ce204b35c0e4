// Which function a job hashes with, given what the caller chose and the digest to be checked.
#pragma once

#include "storage/hash_function.h"

namespace hopsum {

// Throws RequestError if the choice makes no sense, or cannot run in this session.
std::shared_ptr<const HashFunction> function_of(const FunctionChoice& choice, Session& session);

// These throw with the cause: for a tag that names none of the family, and for a digest shorter than `least`.
const Algorithm& algorithm_of_tag(std::string_view tag);
void check_digest_size(size_t size, uint64_t least, bool is_tagged);

// Whether this is a name or a tag for SHA-256.
bool is_sha256(std::string_view name);

// For a list in which nothing matches: `what` happened, and the likely cause.
Error other_function_error(const std::string& what, size_t digest_size);

// Decides what a line is checked with. A tag can choose the algorithm, but never drop the key or shorten the digest.
class CheckPolicy {
 public:
  CheckPolicy(const FunctionChoice& choice, Session& session) : choice_(choice), asked_(function_of(choice, session)) {}

  // Throws with the cause if the line cannot be checked.
  std::shared_ptr<const HashFunction> function_for(const std::string& tag, size_t digest_size);

  // The function that gives a digest such as `expected`, or the chosen one if there is none. Throws RequestError.
  std::shared_ptr<const HashFunction> function_to_give(const std::optional<Bytes>& expected);

 private:
  const FunctionChoice choice_;
  std::shared_ptr<const HashFunction> asked_, last_;
};

// In constant time, since the digest may be keyed.
bool matches(const HashOutput& found, ByteView expected);

}  // namespace hopsum
