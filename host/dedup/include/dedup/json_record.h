#pragma once

#include <string>

namespace hopsum::dedup {

// A string that is the same for JSON texts that differ only in spacing, escapes or the order of keys. Numbers are
// compared as they are written, since rounding would make different ones equal. With a `field`, only that member of the
// outermost object counts. Throws with the cause if `text` is not JSON.
struct RecordKey {
  enum class Kind { kValue, kNull, kMissing };  // of a field; only a value can be a repeat

  Kind kind;
  std::string canonical;

  static RecordKey of(std::string_view text, const std::string& field);
  bool operator==(const RecordKey&) const = default;
};

}  // namespace hopsum::dedup
