#include "dedup/corpus/csv_check.h"

#include <fmt/format.h>

#include <algorithm>

#include "dedup/corpus/compression.h"
#include "hopsum/error.h"
#include "support/ascii.h"

namespace hopsum::dedup {
namespace {

bool has_in_name(std::string_view path, std::string_view part) {
  return (to_lower(path.substr(path.rfind('/') + 1)) + '.').find(part) != std::string::npos;
}

}  // namespace

bool has_csv_suffix(std::string_view path) {
  std::string name = to_lower(path);
  if (compression_for_name(name) != Compression::kNone || name.ends_with(".z")) name.resize(name.rfind('.'));
  return name.ends_with(".csv") || name.ends_with(".tsv");
}

CsvCheck::CsvCheck(std::string_view path, bool backslash_escapes)
    : is_tsv_(has_in_name(path, ".tsv.")),
      is_named_(is_tsv_ || has_in_name(path, ".csv.")),
      backslash_escapes_(backslash_escapes),
      separators_(is_named_ ? ",;\t|" : ",") {}

void CsvCheck::take(std::string_view line, uint64_t number) {
  if (number == 1) take_prefix(line, "\xEF\xBB\xBF");
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (!is_in_quotes_) {
    if (line.empty() || (is_named_ && line.find('"') == std::string_view::npos)) return;
    first_line_ = number;
    fields_ = 0;
  }
  for (size_t at = 0; at <= line.size(); ++at, ++fields_) {
    // In TSV, a quote after a comma and a space is prose.
    if (!is_tsv_ || at == 0 || line[at - 1] == '\t') at = after_spaces(line, at);
    if (!is_in_quotes_ && line.substr(at).starts_with('"')) {
      is_in_quotes_ = true;
      ++at;
    }
    if (is_in_quotes_) {
      at = after_spaces(line, end_of_quoted(line, at));
      if (is_in_quotes_) return;
      if (at < line.size() && separators_.find(line[at]) == std::string_view::npos) {
        // The quote did not end a field, so the one that opened it was only text, and this line is a new record.
        is_active_ = is_named_;
        if (first_line_ < number) return take(line, number);
      }
    }
    at = std::min(line.size(), is_named_ ? line.find_first_of(separators_, at) : line.find(',', at));
  }
  end_record(number);
}

size_t CsvCheck::after_spaces(std::string_view line, size_t at) const {
  return is_named_ ? std::min(line.size(), line.find_first_not_of(' ', at)) : at;
}

// The place after the closing quote, if that is on this line. A quote within is doubled or, by Spark, escaped.
size_t CsvCheck::end_of_quoted(std::string_view line, size_t at) {
  while ((at = line.find('"', at)) != std::string_view::npos) {
    const size_t backslashes = at - (line.substr(0, at).find_last_not_of('\\') + 1);
    const bool is_escaped = backslash_escapes_ && backslashes % 2 == 1;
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
