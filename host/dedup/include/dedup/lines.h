#pragma once

#include "dedup/cutter.h"

namespace hopsum::dedup {

struct LineOptions {
  bool are_records = false;  // JSON Lines, compared by their RecordKey; blank lines do not count
  std::string field;
};

// The repeated lines of some files, taken as one dataset. A line is its exact bytes, less the newline.
// A file that cannot be read, or has a line that is no record, is reported and left out whole.
class RepeatedLines : PieceSink {
 public:
  struct Line {
    uint64_t number;
    uint32_t file, size;
  };

  RepeatedLines(const Scan& scanned, const Context& context, const LineOptions& options);

  const std::vector<Line>& lines() const { return lines_; }
  uint64_t keyless() const { return keyless_; }     // records whose field is null or missing, which lines() leaves out
  const Groups& groups() const { return groups_; }  // of indices into lines()
  ByteView digest(size_t line) const { return ByteView(digests_).subspan(line * digest_size_, digest_size_); }

  // Reads the files again, and writes each line but those that came before.
  void write_without_repeats(int descriptor) const;

 private:
  void on_pieces(size_t file, const Pieces& pieces) override;
  void on_end(size_t file, const std::optional<Error>& error) override;

  const Scan& scanned_;
  const Context& context_;
  size_t digest_size_;
  bool are_records_;
  std::vector<Line> lines_;
  Bytes digests_;
  Groups groups_;
  uint64_t keyless_ = 0;
  bool has_met_field_ = false;
};

}  // namespace hopsum::dedup
