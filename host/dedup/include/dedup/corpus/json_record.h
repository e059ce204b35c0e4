#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dedup/decide/rules.h"
#include "hopsum/algorithm.h"

namespace hopsum::dedup {

// What a record is compared by.
struct RecordKey {
  enum class Kind {
    kString,     // the UTF-8 of the one field
    kCanonical,  // anything else, as JsonText spells it
    kNone,       // a field is missing, or all are null or NaN, so the record repeats nothing
  };

  Kind kind;
  uint64_t fields_met;  // a bit for each that it has, even as null
};

// The function for canonical keys, which must never meet strings.
Parameters canonical_parameters(Parameters for_strings);

// For one thread at a time.
class RecordKeys {
 public:
  static constexpr size_t kPadding = 64;

  // With no fields, the whole record counts. "a.b" is the member of that name, or else member b of member a.
  explicit RecordKeys(std::vector<std::string> fields, bool missing_is_null = false);
  ~RecordKeys();

  // Appends the key's bytes to `into`. kPadding readable bytes must follow `text`. Throws if it is not JSON.
  RecordKey append(std::string_view text, std::string& into);

  // These are of the record that was last appended, whose bytes must still be there. The text is the strings of the
  // fields, with newlines between. If a field holds another value than a string or null, this returns false, and
  // the record has no text, only those strings.
  bool append_text(std::string& into) const;
  Score score(std::string_view field) const;

 private:
  struct Parsers;

  std::vector<std::string> fields_;
  bool missing_is_null_;
  std::unique_ptr<Parsers> parsers_;
};

}  // namespace hopsum::dedup
