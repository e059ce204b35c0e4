// A sketch is a byte that says which parts follow, and then those parts. Each but the score starts with its size.
#include "dedup/decide/sketcher.h"

#include "dedup/corpus/spool.h"
#include "support/records.h"

namespace hopsum::dedup {
namespace {

enum SketchPart : uint8_t { kHasText = 1, kHasScore = 2, kHasSharedRuns = 4, kHasTestText = 8, kHasBandKeys = 16 };

template <class Number>
void append_number(Number number, Bytes& into) {
  const ByteView bytes = bytes_of_items<Number>({&number, 1});
  into.insert(into.end(), bytes.begin(), bytes.end());
}

}  // namespace

Sketcher::Sketcher(const MatchRules& rules, const TestSet* tests, const CpuKernel& kernel)
    : rules_(rules), tests_(tests), words_(kernel) {
  rules.check();
  if (rules.near) min_hash_.emplace(*rules.near, rules.shingle);
}

void Sketcher::append(std::optional<std::string_view> text, const Score& score, Bytes& into, std::string_view strings) {
  const size_t start = into.size();
  into.push_back(0);
  const auto append_part = [&](SketchPart part, ByteView bytes) {
    into[start] |= part;
    append_number<uint32_t>(bytes.size(), into);
    into.insert(into.end(), bytes.begin(), bytes.end());
  };
  if (score.kind != Score::Kind::kMissing) {
    into[start] |= kHasScore;
    append_number(score.kind, into);
    append_number(score.rounded, into);
    append_number(score.rest, into);
  }
  if (!rules_.reads_text() || (!text && strings.empty())) return;
  if (tests_ != nullptr || (text && min_hash_)) words_.read(text.value_or(strings));
  if (tests_ != nullptr) {
    tests_->find(text.value_or(strings), words_, runs_);
    if (!runs_.empty()) append_part(kHasSharedRuns, bytes_of_items<uint32_t>(runs_));
  }
  if (!text) return;
  into[start] |= kHasText;
  if (tests_ == nullptr && rules_.overlap) append_part(kHasTestText, bytes_of(*text));
  if (min_hash_) append_part(kHasBandKeys, bytes_of_items(min_hash_->keys(*text, words_)));
}

Sketch Sketch::take(ByteView& sketches) {
  Unpacker rest{sketches};
  const auto parts = rest.number<uint8_t>();
  const auto take_part = [&](SketchPart part) {
    return (parts & part) != 0 ? rest.raw(rest.number<uint32_t>()) : ByteView();
  };
  Sketch sketch{(parts & kHasText) != 0};
  if ((parts & kHasScore) != 0)
    sketch.score = {rest.number<Score::Kind>(), rest.number<double>(), rest.number<double>()};
  sketch.shared_runs = take_part(kHasSharedRuns);
  sketch.test_text = chars_of(take_part(kHasTestText));
  sketch.band_keys = take_part(kHasBandKeys);
  sketches = rest.bytes;
  return sketch;
}

void add_tests(ByteView sketches, TestSet& tests) {
  while (!sketches.empty()) {
    if (const Sketch sketch = Sketch::take(sketches); sketch.has_text) tests.add(sketch.test_text);
  }
}

}  // namespace hopsum::dedup
