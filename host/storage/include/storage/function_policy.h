// Which function a job hashes with, given what the caller chose and the digest to be checked.
#pragma once

#include "storage/hash_function.h"

namespace hopsum {

// Throws RequestError if the choice makes no sense, or cannot run in this session. `more` are computed from the same
// read.
std::shared_ptr<const HashFunction> function_of(const FunctionChoice& choice, Session& session,
                                                std::span<const Algorithm> more = {});

// These throw with the cause: for a tag that names no function of ours, and for a digest that `algorithm` does not give
// or that is shorter than `least`.
const Algorithm& algorithm_of_tag(std::string_view tag);
const Algorithm* find_tagged_algorithm(std::string_view tag);  // null instead
void check_digest_size(size_t size, const Algorithm& algorithm, std::optional<uint64_t> least, bool is_tagged);

// The functions that an untagged digest of this size may be of, with the likeliest first. The list's name, such as
// SHA256SUMS, only decides which that is.
std::vector<Algorithm> algorithms_that_fit(size_t digest_size, std::string_view list_name);

// For a list in which nothing matches: `what` happened, and the possible causes.
Error other_function_error(const std::string& what, size_t digest_size);

// Decides what a line is checked with. A tag can choose the algorithm, but never drop the key or shorten the digest.
class CheckPolicy {
 public:
  CheckPolicy(const FunctionChoice& choice, Session& session) : choice_(choice), asked_(function_of(choice, session)) {}

  // Whether there is no key, length, customization or domain, so that functions can be computed together.
  bool is_plain() const { return !choice_.key && !choice_.length && !choice_.customization && !choice_.domain; }
  const std::optional<Algorithm>& asked_algorithm() const { return choice_.algorithm; }

  // What untagged digests of this size may be of. There is only one unless the caller has left all of the choice open.
  std::vector<Algorithm> candidates_for(size_t digest_size, std::string_view list_name) const;
  void take_untagged_as(const Algorithm& algorithm) { untagged_ = algorithm; }

  // Throws with the cause if the line cannot be checked.
  std::shared_ptr<const HashFunction> function_for(const std::string& tag, size_t digest_size);

  // The function that gives a digest such as `expected`, or the chosen one if there is none. Throws RequestError.
  std::shared_ptr<const HashFunction> function_to_give(const std::optional<Bytes>& expected);

 private:
  const FunctionChoice choice_;
  std::shared_ptr<const HashFunction> asked_, last_;
  Algorithm untagged_ = asked_->parameters().algorithm;
};

// In constant time, since the digest may be keyed.
bool matches(const HashOutput& found, ByteView expected);

}  // namespace hopsum
