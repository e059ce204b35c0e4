#pragma once

#include "dedup/corpus/compression.h"
#include "dedup/corpus/lines.h"
#include "dedup/corpus/output_folder.h"

namespace hopsum::dedup {

// Reads the inputs again, and writes them less some lines.
class LineCopy {
 public:
  LineCopy(std::span<const ScannedFile> inputs, const LineOptions& options, Storage& storage);

  // In order.
  void drop(size_t input, uint64_t line);

  // All into one file, compressed as its suffix says; or each into its entry, compressed as it is.
  void write(OutputFile& output);
  void write(OutputFolder& output);

 private:
  struct Target;
  class Job;

  void flush_drops();
  void run(const std::vector<Target>& targets);

  std::span<const ScannedFile> inputs_;
  const LineOptions& options_;
  Storage& storage_;
  mutable std::mutex long_line_turn_;
  Spool drops_;                    // their line numbers
  std::vector<uint64_t> pending_;  // not yet in the spool
  std::vector<uint64_t> starts_;   // of each input's in the spool
};

}  // namespace hopsum::dedup
