#pragma once

#include <cstdint>
#include <string_view>

namespace hopsum::dedup {

// Finds a CSV record that spans lines, since dropping one of those lines would break it.
//
// Prose also has quotes that span lines. So a file that is not named as CSV or TSV counts only while it is strict CSV,
// with the same number of fields in each record.
class CsvCheck {
 public:
  explicit CsvCheck(std::string_view path);

  // False once the file is known not to be CSV.
  bool is_active() const { return is_active_; }

  // Takes each line in order. Throws at the end of such a record.
  void take(std::string_view line, uint64_t number);

 private:
  size_t end_of_quoted(std::string_view line, size_t at);
  void end_record(uint64_t number);

  bool is_named_, is_active_ = true, is_in_quotes_ = false;
  std::string_view separators_;
  uint64_t first_line_ = 0, fields_ = 0;  // of this record
  uint64_t header_fields_ = 0;
};

}  // namespace hopsum::dedup
