#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>

namespace hopsum::dedup {

// When a row is dropped for another, beyond having the same digest.
struct MatchRules {
  enum class Keep { kFirst, kHighest, kLowest };

  std::optional<double> near = {};       // the least similarity
  uint64_t shingle = 5;                  // in words
  std::optional<uint64_t> overlap = {};  // the words in a run that is shared with the other data
  Keep keep = Keep::kFirst;

  bool reads_text() const { return near || overlap; }
  bool needs_sketches() const { return reads_text() || keep != Keep::kFirst; }

  // Throws RequestError if a number is out of range.
  void check() const;
};

// What a row is preferred by. It takes two doubles, so that large integers and nanoseconds stay exact.
struct Score {
  enum class Kind : uint8_t { kMissing, kNumber, kDate };

  Kind kind = Kind::kMissing;
  double rounded = 0, rest = 0;

  static Score of_number(double number);  // NaN is missing
  static Score of_integer(__int128_t number);
  static Score of_date(int64_t seconds_since_1970, int64_t nanoseconds);

  // A number, or an ISO 8601 date with or without a time. The empty text is missing. Throws for anything else.
  static Score of_text(std::string_view text);
};

// Of the rows that match, the one with the least rank is kept, and then the first.
struct Rank {
  double rounded = 0, rest = 0;

  static Rank of(const Score& score, MatchRules::Keep keep);
  auto operator<=>(const Rank&) const = default;
};

}  // namespace hopsum::dedup
