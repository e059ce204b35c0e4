#include "dedup/corpus/csv_check.h"

#include <fmt/format.h>

#include <algorithm>

#include "hopsum/error.h"
#include "support/ascii.h"

namespace hopsum::dedup {
namespace {

bool is_named_as_csv(std::string_view path) {
  const std::string name = to_lower(path.substr(path.rfind('/') + 1)) + '.';
  return name.find(".csv.") != std::string::npos || name.find(".tsv.") != std::string::npos;
}

}  // namespace

CsvCheck::CsvCheck(std::string_view path) : is_named_(is_named_as_csv(path)), separators_(is_named_ ? ",;\t|" : ",") {}

void CsvCheck::take(std::string_view line, uint64_t number) {
  if (number == 1) take_prefix(line, "\xEF\xBB\xBF");
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (!is_in_quotes_) {
    if (line.empty() || (is_named_ && line.find('"') == std::string_view::npos)) return;
    first_line_ = number;
    fields_ = 0;
  }
  for (size_t at = 0; at <= line.size(); ++at, ++fields_) {
    if (!is_in_quotes_ && line.substr(at).starts_with('"')) {
      is_in_quotes_ = true;
      ++at;
    }
    if (is_in_quotes_) at = end_of_quoted(line, at);
    if (is_in_quotes_) return;
    if (at < line.size() && separators_.find(line[at]) == std::string_view::npos && line.substr(0, at).ends_with('"')) {
      // The quote did not end a field, so it was only text.
      is_active_ = is_named_;
      first_line_ = number;
    }
    at = std::min(line.size(), is_named_ ? line.find_first_of(separators_, at) : line.find(',', at));
  }
  end_record(number);
}

// The place after the closing quote, if that is on this line. A quote within is doubled or, by Spark, escaped.
size_t CsvCheck::end_of_quoted(std::string_view line, size_t at) {
  while ((at = line.find('"', at)) != std::string_view::npos) {
    const bool ends_field = at + 1 == line.size() || separators_.find(line[at + 1]) != std::string_view::npos;
    const bool is_escaped = !ends_field && at > 0 && line[at - 1] == '\\';
    if (!is_escaped && !line.substr(at + 1).starts_with('"')) {
      is_in_quotes_ = false;
      return at + 1;
    }
    at += is_escaped ? 1 : 2;
  }
  return line.size();
}

void CsvCheck::end_record(uint64_t number) {
  const bool is_header = header_fields_ == 0;
  if (is_header) header_fields_ = fields_;
  if (!is_named_ && (fields_ < 2 || fields_ != header_fields_)) is_active_ = false;
  if (is_active_ && number > first_line_ && (is_named_ || !is_header)) {
    refuse(
        fmt::format("it is CSV, and lines {} to {} are one record, which dropping lines would break; convert it to "
                    "JSON Lines or Parquet",
                    first_line_, number));
  }
}

}  // namespace hopsum::dedup
