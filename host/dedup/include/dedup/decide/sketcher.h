// A sketch is what a Decider needs to know of a row, beside its digest. It is the same bytes on every machine.
#pragma once

#include "dedup/decide/rules.h"
#include "dedup/near/min_hash.h"
#include "dedup/near/test_set.h"

namespace hopsum::dedup {

// For one thread at a time.
class Sketcher {
 public:
  // Under `rules.overlap`, an input needs the finished `tests`. The other data is sketched without them.
  Sketcher(const MatchRules& rules, const TestSet* tests, const CpuKernel& kernel = best_cpu_kernel());

  // Appends one row's sketch. A row that has no text is compared by its digest, but the tests are still looked for in
  // the `strings` that some of its fields hold.
  void append(std::optional<std::string_view> text, const Score& score, Bytes& into, std::string_view strings = {});

 private:
  MatchRules rules_;
  const TestSet* tests_;
  Words words_;
  std::optional<MinHash> min_hash_;
  std::vector<uint32_t> runs_;
};

// One row's sketch, as views of its bytes.
struct Sketch {
  bool has_text = false;
  Score score = {};
  ByteView band_keys = {};
  ByteView shared_runs = {};        // of an input, as TestSet::find gives them
  std::string_view test_text = {};  // of the other data

  // Takes the first sketch off `sketches`.
  static Sketch take(ByteView& sketches);
};

// Adds the texts of some sketches of the other data.
void add_tests(ByteView sketches, TestSet& tests);

}  // namespace hopsum::dedup
