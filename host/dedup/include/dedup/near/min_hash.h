#pragma once

#include "dedup/near/words.h"

namespace hopsum::dedup {

// Two texts are candidates if all the rows of one band of their signatures agree.
struct Bands {
  size_t count, rows;

  // The longest bands that find 95% of pairs at the threshold, and 99% of those 0.05 above it.
  static Bands for_threshold(double threshold);

  double recall_at(double similarity) const;
};

class MinHash {
 public:
  static constexpr size_t kMaxHashes = 112, kKeySize = 8;

  MinHash(double threshold, size_t shingle) : bands_(Bands::for_threshold(threshold)), shingle_(shingle) {}

  // A key for each band, and one that only texts of the same words share. A text that is shorter than a
  // shingle has only the last. `words` must have just read the text, and is of no more use afterwards.
  std::span<const uint64_t> keys(std::string_view text, Words& words);

 private:
  Bands bands_;
  size_t shingle_;
  std::array<uint64_t, kMaxHashes + 1> keys_{};
};

}  // namespace hopsum::dedup
