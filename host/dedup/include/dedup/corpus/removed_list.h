#pragma once

#include "dedup/corpus/compression.h"
#include "dedup/corpus/place_speller.h"
#include "support/output_file.h"

namespace hopsum::dedup {

// A line of JSON for each dropped line.
class RemovedList {
 public:
  explicit RemovedList(OutputFile& file);

  // A bad row has no `kept`.
  void add(const LinePlace& dropped, const LinePlace* kept);
  void finish();

 private:
  void flush();

  OutputFile& file_;
  std::unique_ptr<Encoder> encoder_;
  PlaceSpeller speller_{false};
  std::string unwritten_;
};

}  // namespace hopsum::dedup
