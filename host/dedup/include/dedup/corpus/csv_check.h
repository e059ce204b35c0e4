#pragma once

#include <cstdint>
#include <string_view>

namespace hopsum::dedup {

// Whether it ends in .csv or .tsv, before any suffix of compression. The first line of such a file is its header.
bool has_csv_suffix(std::string_view path);

// Finds a CSV record that spans lines, since dropping one of those lines would break it.
//
// Prose also has quotes that span lines. So a file that is not named as CSV or TSV counts only while it is strict CSV,
// with the same number of fields in each record.
class CsvCheck {
 public:
  // A \" at the end of a field may close it, as in "C:\", or be Spark's escape. Each reading needs a check of its own.
  CsvCheck(std::string_view path, bool backslash_escapes);

  // False once the file is known not to be CSV.
  bool is_active() const { return is_active_; }

  // Takes each line in order. Throws at the end of such a record.
  void take(std::string_view line, uint64_t number);

 private:
  size_t after_spaces(std::string_view line, size_t at) const;
  size_t end_of_quoted(std::string_view line, size_t at);
  void end_record(uint64_t number);

  bool is_tsv_, is_named_, backslash_escapes_, is_active_ = true, is_in_quotes_ = false;
  std::string_view separators_;
  uint64_t first_line_ = 0, fields_ = 0;  // of this record
  uint64_t header_fields_ = 0;
};

}  // namespace hopsum::dedup
