#pragma once

#include <optional>
#include <set>
#include <unordered_map>

#include "dedup/near/words.h"

namespace hopsum::dedup {

// Their share of a job's memory.
inline uint64_t memory_for_tests(uint64_t memory) { return memory / 4; }

// The runs of words in some test texts, in memory. A run's id says where the first text that has it spells it, so it is
// the same wherever the same texts are added.
class TestSet {
 public:
  // A text of fewer words is too short to be looked for within another, unless a whole run is as short.
  static constexpr size_t kLeastWords = 8;

  TestSet(size_t run_words, uint64_t memory);

  // `add` throws once the texts would take more than the memory. The rest may be called only after `finish`.
  void add(std::string_view text);
  void finish();

  // Gives the ids of the runs that a text shares, in rising order. `words` must have just read the text. Any number
  // of threads may call this at once.
  void find(std::string_view text, Words& words, std::vector<uint32_t>& runs) const;

  // Texts are numbered as they were added.
  size_t first_text_with(uint32_t run) const;
  bool is_too_short(size_t text) const { return is_too_short_[text]; }

  // One thread may note the runs that were found, while others find more.
  void note_found(uint32_t run);
  std::vector<bool> found_texts() const;

 private:
  struct Run {
    size_t first, end;  // words
    uint64_t hash;
    bool is_whole_text;  // and so less than a full run

    void extend(const Words& words) { hash = std::rotl(hash, kShingleRotation) + words.hash(end++); }
  };

  bool is_too_short(const Words& words) const;
  std::optional<Run> run_from(const Words& words, size_t first) const;
  void add_possible(const Run& run, std::vector<Run>& possible) const;
  void index(std::string_view text, Words& words);
  size_t slot_for(const Run& run, const Words& words) const;

  size_t run_weight_, opening_words_;  // an opening is any so many words in a row; no run has fewer
  uint64_t memory_;

  // Until `finish`.
  std::optional<Words> counter_{std::in_place};
  std::vector<std::string> texts_;
  uint64_t most_runs_ = 0, openings_ = 0, whole_texts_ = 0, most_memory_ = 0, spelled_size_ = 0;
  std::vector<uint32_t> offsets_;
  std::vector<Run> runs_;

  std::string spelled_;           // each word and a space, and a newline after each text
  std::vector<uint32_t> starts_;  // of each text in it
  std::vector<uint64_t> slots_;   // a hash table: half of a run's hash, and its id

  // Bloom filters, which rule out nearly every word of a corpus: of all the openings in the texts that have full runs,
  // and of the first in each text that is sought whole.
  std::vector<uint64_t> run_filter_, whole_filter_;
  std::set<size_t> whole_lengths_;

  std::unordered_map<std::string, uint32_t> short_texts_;
  std::vector<std::pair<uint32_t, uint32_t>> second_uses_;  // a run, and a later text that has it too
  std::vector<bool> is_too_short_, was_found_;
  std::vector<uint32_t> found_runs_;
};

}  // namespace hopsum::dedup
