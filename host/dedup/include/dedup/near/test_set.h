#pragma once

#include <optional>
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
  void note_found(uint32_t run) { was_found_[run] = true; }
  std::vector<bool> found_texts() const;

 private:
  struct Run {
    size_t first, end;  // words
    uint64_t hash;
    bool is_whole_text;  // and so less than a full run
  };

  bool is_too_short(const Words& words) const;
  void for_each_run_from(const Words& words, size_t first, uint64_t opening, const auto& take) const;
  void index(std::string_view text, Words& words);
  size_t slot_for(const Run& run, const Words& words) const;
  size_t first_slot(uint64_t hash) const { return (hash >> 32) * slots_.size() >> 32; }
  size_t filter_index(uint64_t opening) const { return (opening >> 32) * filter_.size() >> 32; }

  size_t run_weight_, opening_words_;  // every run has at least this many words
  uint64_t memory_;

  // Until `finish`.
  std::optional<Words> counter_{std::in_place};
  std::vector<std::string> texts_;
  uint64_t most_runs_ = 0, most_memory_ = 0, spelled_size_ = 0;
  std::vector<uint32_t> offsets_;
  std::vector<Run> runs_;

  std::string spelled_;           // each word and a space, and a newline after each text
  std::vector<uint32_t> starts_;  // of each text in it
  std::vector<uint64_t> filter_;  // a Bloom filter of the runs' openings, which rules out nearly every word of a corpus
  std::vector<uint64_t> slots_;   // a hash table: half of a run's hash, and its id
  std::vector<bool> is_length_of_whole_text_;
  std::unordered_map<std::string, uint32_t> short_texts_;
  std::vector<std::pair<uint32_t, uint32_t>> second_uses_;  // a run, and a later text that has it too
  std::vector<bool> is_too_short_, was_found_;
};

}  // namespace hopsum::dedup
