#pragma once

#include <mutex>

#include "dedup/corpus/compression.h"
#include "dedup/corpus/csv_check.h"
#include "dedup/cutter.h"

namespace hopsum::dedup {

// Neighbouring lines. Each ends in a newline, and RecordKeys::kPadding bytes follow the last.
struct LineBlock {
  std::unique_lock<std::mutex> long_line_turn;  // if this is held, destroy the block as soon as it is done with
  std::string room;
  std::vector<uint32_t> starts;  // of each line in `room`, and then the end of the last
  uint64_t first_number = 0;

  size_t count() const { return starts.size() - 1; }
  std::string_view line(size_t index) const { return {&room[starts[index]], starts[index + 1] - starts[index] - 1}; }
};

// A text file, plain or compressed, in blocks that fit a core's cache. Records lose their byte order mark.
class LineBlocks {
 public:
  // Throws unless it is text. A job's threads take turns with very long lines, so that only one is in memory.
  LineBlocks(const ScannedFile& scanned, const CutOptions& options, Storage& storage, std::mutex& long_line_turn);

  // How many files may be open at once, within the options' memory.
  static size_t most_at_once(const CutOptions& options, const Engine& engine);

  Compression compression() const { return decoder_.compression(); }
  bool starts_as_array() const { return starts_as_array_; }

  // False at the end. Throws if a line is over the limit, or is only part of a CSV record.
  bool next(LineBlock& block);

 private:
  Decoder decoder_;
  std::mutex& long_line_turn_;
  std::vector<CsvCheck> csv_checks_;
  size_t max_line_size_;
  std::string rest_;  // read, but in no block yet
  uint64_t next_number_ = 1;
  bool has_ended_ = false, starts_as_array_ = false;
};

}  // namespace hopsum::dedup
