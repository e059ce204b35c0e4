#include "dedup/decide/rules.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <chrono>
#include <cmath>

#include "hopsum/job.h"

namespace hopsum::dedup {
namespace {

// Such as 2024-05, 2024-05-17, 2024-05-17 08:30 and 2024-05-17T08:30:15.25+02:00. With no zone, it is in UTC.
std::optional<Score> date_in(std::string_view text) {
  bool is_sound = true;
  const auto take = [&](std::string_view word) { return absl::ConsumePrefix(&text, word); };
  const auto has_digit = [&] { return !text.empty() && absl::ascii_isdigit(text[0]); };
  const auto number = [&](int digits, int most) {
    int value = 0;
    for (; digits > 0 && has_digit(); --digits, text.remove_prefix(1)) value = 10 * value + (text[0] - '0');
    is_sound = is_sound && digits == 0 && value <= most;
    return value;
  };
  const int year = number(4, 9999);
  if (!take("-")) return std::nullopt;
  const int month = number(2, 12), day = take("-") ? number(2, 31) : 1;
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  int64_t seconds = int64_t{86400} * std::chrono::sys_days(date).time_since_epoch().count(), nanoseconds = 0;
  if (take("T") || take("t") || take(" ")) {
    seconds += 3600 * number(2, 24);
    if (take(":")) seconds += 60 * number(2, 59);
    if (take(":")) seconds += number(2, 60);
    if (take(".") || take(",")) {
      for (int unit = 100'000'000; has_digit(); unit /= 10) nanoseconds += unit * number(1, 9);
    }
    take(" ");
    if (const int sign = take("+") ? 1 : take("-") ? -1 : 0) {
      seconds -= sign * 3600 * number(2, 23);
      if (take(":") || has_digit()) seconds -= sign * 60 * number(2, 59);
    } else if (!take("Z") && !take("z")) {
      take("UTC");
    }
  }
  return is_sound && date.ok() && text.empty() ? std::optional(Score::of_date(seconds, nanoseconds)) : std::nullopt;
}

}  // namespace

void MatchRules::check() const {
  if (near && !(*near >= 0.5 && *near <= 1)) throw RequestError("the similarity must be from 0.5 to 1");
  if (shingle < 1 || shingle > 64) throw RequestError("a shingle must have from 1 to 64 words");
  if (overlap && (*overlap < 1 || *overlap > 1000)) throw RequestError("an overlap must have from 1 to 1000 words");
}

Score Score::of_number(double number) { return std::isnan(number) ? Score() : Score{Kind::kNumber, number, 0}; }

Score Score::of_integer(__int128_t number) {
  const auto rounded = static_cast<double>(number);
  return {Kind::kNumber, rounded, static_cast<double>(number - static_cast<__int128_t>(rounded))};
}

Score Score::of_date(int64_t seconds_since_1970, int64_t nanoseconds) {
  Score score = of_integer(__int128_t{seconds_since_1970} * 1'000'000'000 + nanoseconds);
  score.kind = Kind::kDate;
  return score;
}

Score Score::of_text(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty()) return {};
  if (const std::optional<Score> date = date_in(text)) return *date;
  if (int64_t number = 0; absl::SimpleAtoi(text, &number)) return of_integer(number);
  if (uint64_t number = 0; absl::SimpleAtoi(text, &number)) return of_integer(number);
  if (double number = 0; absl::SimpleAtod(text, &number)) return of_number(number);
  refuse("the value to keep records by is neither a number nor an ISO 8601 date");
}

Rank Rank::of(const Score& score, MatchRules::Keep keep) {
  if (score.kind == Score::Kind::kMissing) return {HUGE_VAL, HUGE_VAL};
  return keep == MatchRules::Keep::kHighest ? Rank{-score.rounded, -score.rest} : Rank{score.rounded, score.rest};
}

}  // namespace hopsum::dedup
