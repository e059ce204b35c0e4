#include "dedup/near/test_set.h"

#include <utility>

#include "hopsum/error.h"
#include "hopsum/remedies.h"

namespace hopsum::dedup {
namespace {

// A slot and a half, and 16 bits of the filter. A second use takes 8 more.
constexpr uint64_t kMemoryPerRun = 14, kMemoryPerText = 128;

uint64_t filter_bits(uint64_t hash) {
  return uint64_t{1} << (hash & 63) | uint64_t{1} << (hash >> 6 & 63) | uint64_t{1} << (hash >> 12 & 63);
}

}  // namespace

TestSet::TestSet(size_t run_words, uint64_t memory)
    : run_weight_(run_words * kWordWeight),
      opening_words_(std::min(run_words, kLeastWords)),
      memory_(memory),
      is_length_of_whole_text_(run_weight_) {}

bool TestSet::is_too_short(const Words& words) const {
  size_t weight = 0;
  for (size_t word = 0; word < words.size() && weight < opening_words_ * kWordWeight; ++word)
    weight += words.weight(word);
  return weight < opening_words_ * kWordWeight;
}

void TestSet::add(std::string_view text) {
  Words& words = *counter_;
  words.read(text);
  size_t size = 1;
  for (size_t word = 0; word < words.size(); ++word) size += words[word].size() + 1;
  const size_t runs = std::max(words.size(), run_weight_ / kWordWeight) - run_weight_ / kWordWeight + 1;
  most_runs_ += runs;
  spelled_size_ += size;
  most_memory_ += text.size() + size + runs * kMemoryPerRun + kMemoryPerText;
  if (spelled_size_ > INT32_MAX)
    throw Error(ErrorKind::kLimit,
                "the test set is over the limit of 2 GiB of words; give it in parts, a run for each");
  if (most_memory_ > memory_) {
    throw Error(ErrorKind::kLimit, "the test set does not fit in the quarter of the memory that it may take",
                remedy::kMemory);
  }
  texts_.emplace_back(text);
}

void TestSet::finish() {
  if (!counter_) return;
  filter_.resize(most_runs_ / 4 + 1);
  slots_.resize(most_runs_ * 3 / 2 + 1);
  spelled_.reserve(spelled_size_ + kLaneSlack);
  spelled_ = "\n";  // so that no id is 0
  for (const std::string& text : std::exchange(texts_, {})) index(text, *counter_);
  was_found_.resize(spelled_.size());
  counter_.reset();
}

// Gives the run that starts at a word, unless the text ends first. Before that, it gives each start of that run which
// could be a whole test text. `opening` is the hash of the first words.
void TestSet::for_each_run_from(const Words& words, size_t first, uint64_t opening, const auto& take) const {
  Run run{first, first, opening, true};
  size_t weight = 0;
  while (run.end < first + opening_words_) weight += words.weight(run.end++);
  for (; weight < run_weight_; weight += words.weight(run.end++)) {
    if (weight >= opening_words_ * kWordWeight) take(run);
    if (run.end == words.size()) return;
    run.hash = std::rotl(run.hash, kShingleRotation) + words.hash(run.end);
  }
  run.is_whole_text = false;
  take(run);
}

void TestSet::index(std::string_view text, Words& words) {
  const uint32_t number = starts_.size();
  starts_.push_back(spelled_.size());
  words.read(text);
  is_too_short_.push_back(is_too_short(words));
  if (is_too_short_.back()) {
    const auto [entry, is_new] = short_texts_.emplace(words.without_case_and_spacing(text), spelled_.size());
    if (!is_new) second_uses_.emplace_back(entry->second, number);
    spelled_ += '\n';
    return;
  }
  words.spell(spelled_, offsets_);
  spelled_ += '\n';
  words.for_each_shingles(opening_words_, [&](size_t first, std::span<const uint64_t> openings) {
    for (const uint64_t opening : openings) __builtin_prefetch(&filter_[filter_index(opening)]);
    runs_.clear();
    for (size_t at = 0; at < openings.size(); ++at) {
      for_each_run_from(words, first + at, openings[at], [&](const Run& run) {
        if (run.is_whole_text && run.end - run.first < words.size()) return;
        __builtin_prefetch(&slots_[first_slot(run.hash)]);
        runs_.push_back(run);
      });
    }
    for (const Run& run : runs_) {
      const uint64_t opening = openings[run.first - first];
      filter_[filter_index(opening)] |= filter_bits(opening);
      if (run.is_whole_text) is_length_of_whole_text_[words.size()] = true;
      uint64_t& slot = slots_[slot_for(run, words)];
      if (slot == 0) slot = run.hash << 32 | offsets_[run.first];
      if (const uint32_t id = slot; id < starts_.back()) second_uses_.emplace_back(id, number);
    }
  });
}

// The slot that has these very words, or else the empty one where they would go.
size_t TestSet::slot_for(const Run& run, const Words& words) const {
  const auto is_spelled_at = [&](uint32_t id) {
    std::string_view rest = std::string_view(spelled_).substr(id);
    for (size_t word = run.first; word < run.end; ++word) {
      if (!rest.starts_with(words[word]) || rest[words[word].size()] != ' ') return false;
      rest.remove_prefix(words[word].size() + 1);
    }
    return !run.is_whole_text || rest[0] == '\n';
  };
  size_t at = first_slot(run.hash);
  while (slots_[at] != 0 && (slots_[at] >> 32 != (run.hash & UINT32_MAX) || !is_spelled_at(slots_[at])))
    at = at + 1 == slots_.size() ? 0 : at + 1;
  return at;
}

void TestSet::find(std::string_view text, Words& words, std::vector<uint32_t>& runs) const {
  runs.clear();
  if (is_too_short(words)) {
    if (short_texts_.empty()) return;
    const auto entry = short_texts_.find(std::string(words.without_case_and_spacing(text)));
    if (entry != short_texts_.end()) runs.push_back(entry->second);
    return words.read(text);
  }
  words.for_each_shingles(opening_words_, [&](size_t first, std::span<const uint64_t> openings) {
    // With no branch in the loop, many reads of the filter are under way at once.
    std::array<uint16_t, Words::kShinglesAtOnce> passed;
    size_t count = 0;
    for (size_t at = 0; at < openings.size(); ++at) {
      passed[count] = at;
      count += (filter_bits(openings[at]) & ~filter_[filter_index(openings[at])]) == 0 ? 1 : 0;
    }
    for (const size_t at : std::span(passed).first(count)) {
      for_each_run_from(words, first + at, openings[at], [&](const Run& run) {
        if (run.is_whole_text && !is_length_of_whole_text_[run.end - run.first]) return;
        if (const uint64_t slot = slots_[slot_for(run, words)]) runs.push_back(slot);
      });
    }
  });
  std::ranges::sort(runs);
  runs.erase(std::unique(runs.begin(), runs.end()), runs.end());
}

size_t TestSet::first_text_with(uint32_t run) const {
  return std::ranges::upper_bound(starts_, run) - starts_.begin() - 1;
}

std::vector<bool> TestSet::found_texts() const {
  std::vector<bool> found(starts_.size());
  for (size_t text = 0, run = 1; run < was_found_.size(); ++run) {
    if (text + 1 < starts_.size() && run == starts_[text + 1]) ++text;
    if (was_found_[run]) found[text] = true;
  }
  for (const auto& [run, text] : second_uses_) {
    if (was_found_[run]) found[text] = true;
  }
  return found;
}

}  // namespace hopsum::dedup
