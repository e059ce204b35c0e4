// Digests that stand in for their data, as docs/formats.md describes them.
#pragma once

#include <functional>

#include "hopsum/algorithm.h"
#include "support/records.h"

namespace hopsum::dedup {

// All that decides a digest. Sets that differ in any of it are never mixed.
struct DigestKind {
  enum class Unit : uint8_t { kFiles = 1, kLines, kRecords };

  Unit unit;
  Parameters parameters;
  std::vector<std::string> fields = {};
};

// To a descriptor that it does not own. Errors start with `name`.
class DigestSetWriter {
 public:
  DigestSetWriter(std::string name, int descriptor, const DigestKind& kind);

  void add(ByteView digest);
  void finish();

 private:
  void write_pending();

  std::string name_;
  RecordWriter records_;
  Bytes pending_;
  uint64_t count_ = 0;
};

// Whether a file that starts so is a set, even one whose magic is damaged; and the same for a file on this machine.
bool starts_as_digest_set(std::string_view start);
bool is_digest_set(const std::string& path);

// Takes the sets out of `paths`, and returns them. Throws if one is of another kind.
std::vector<std::string> take_digest_sets(std::vector<std::string>& paths, const DigestKind& kind);

// Throws unless it is a whole set of this kind.
void read_digest_set(const std::string& path, const DigestKind& kind, const std::function<void(ByteView digest)>& take);

}  // namespace hopsum::dedup
