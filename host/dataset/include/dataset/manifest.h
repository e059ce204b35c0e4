#pragma once

#include "dataset/hash_function.h"
#include "support/line_reader.h"

namespace hopsum {

struct ManifestLine {
  std::string name;
  Bytes digest;
  std::string tag;  // empty in a plain line
};

// Nothing for a blank line or a comment. Throws with the cause if the line is malformed.
// With `verbatim`, as for -z, the line has no escapes and no carriage return to drop.
std::optional<ManifestLine> parse_manifest_line(std::string_view line, bool verbatim);

// These throw with the cause: for a tag that names none of the family, and for a digest shorter than `least`.
const Algorithm* algorithm_of_tag(std::string_view tag);
void check_digest_size(size_t size, uint64_t least, bool is_tagged);

// Whether this is a name or a tag for SHA-256.
bool is_sha256(std::string_view name);

// The common functions that hopsum does not compute whose digests have this size, or null.
const char* other_functions_with(size_t digest_size);

// Decides what a line is checked with. A tag can choose the algorithm, but never drop the key or shorten the digest.
class CheckPolicy {
 public:
  CheckPolicy(std::shared_ptr<const HashFunction> asked, bool algorithm_is_explicit, bool length_is_explicit)
      : asked_(std::move(asked)),
        algorithm_is_explicit_(algorithm_is_explicit),
        length_is_explicit_(length_is_explicit) {}

  // Throws with the cause if the line cannot be checked.
  std::shared_ptr<const HashFunction> function_for(const std::string& tag, size_t digest_size);

 private:
  std::shared_ptr<const HashFunction> asked_, last_;
  bool algorithm_is_explicit_, length_is_explicit_;
};

// Calls `on_line` for each line of a manifest, and `on_malformed` with the line number and the cause for each one that
// is malformed or for which `on_line` throws kInvalidArgument. Throws if the file is no manifest at all.
void read_manifest(const std::string& path, bool zero_terminated, const std::function<void(ManifestLine)>& on_line,
                   const std::function<void(const std::string&)>& on_malformed);

}  // namespace hopsum
