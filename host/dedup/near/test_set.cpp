#include "dedup/near/test_set.h"

#include <sys/mman.h>

#include <utility>

#include "hopsum/error.h"
#include "hopsum/remedies.h"

namespace hopsum::dedup {
namespace {

// A slot and a half, and 16 bits of the filter. A second use takes 8 more.
constexpr uint64_t kMemoryPerWord = 14, kMemoryPerText = 128;

size_t index_in(std::span<const uint64_t> table, uint64_t hash) { return (hash >> 32) * table.size() >> 32; }

// Two bits from each of two lookups cost less than four shifts.
uint64_t filter_bits(uint64_t hash) {
  static constexpr auto kPairs = [] {
    std::array<uint64_t, 1024> pairs{};
    for (size_t index = 0; index < pairs.size(); ++index)
      pairs[index] = uint64_t{1} << index % 32 | uint64_t{1} << (32 + index / 32);
    return pairs;
  }();
  return kPairs[hash % 1024] | kPairs[hash / 1024 % 1024];
}

size_t next_that_passes(std::span<const uint64_t> filter, std::span<const uint64_t> hashes, size_t at, size_t stride) {
  if (filter.empty()) return hashes.size();
  while (at < hashes.size() && (filter_bits(hashes[at]) & ~filter[index_in(filter, hashes[at])]) != 0) at += stride;
  return at;
}

// It is read at random, and with small pages most reads would miss the TLB.
std::vector<uint64_t> zeros_in_huge_pages(size_t count) {
  constexpr size_t kHugePage = size_t{2} << 20;
  std::vector<uint64_t> table;
  table.reserve(count);
  void* start = table.data();
  size_t size = 8 * count;
  if (std::align(kHugePage, kHugePage, start, size) != nullptr) madvise(start, size - size % kHugePage, MADV_HUGEPAGE);
  table.resize(count);
  return table;
}

}  // namespace

TestSet::TestSet(size_t run_words, uint64_t memory)
    : run_weight_(run_words * kWordWeight), opening_words_(std::min(run_words, kLeastWords)), memory_(memory) {}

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
  if (run_from(words, 0)) {
    openings_ += words.size() - opening_words_ + 1;
  } else if (!is_too_short(words)) {
    ++whole_texts_;
  }
  spelled_size_ += size;
  most_memory_ += text.size() + size + words.size() * kMemoryPerWord + kMemoryPerText;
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
  run_filter_ = zeros_in_huge_pages(openings_ / 4 + 1);
  whole_filter_.resize(whole_texts_);
  slots_ = zeros_in_huge_pages(most_runs_ * 3 / 2 + 1);
  spelled_.reserve(spelled_size_ + kLaneSlack);
  spelled_ = "\n";  // so that no id is 0
  for (const std::string& text : std::exchange(texts_, {})) index(text, *counter_);
  was_found_.resize(spelled_.size());
  counter_.reset();
}

// Nothing if the text ends first.
std::optional<TestSet::Run> TestSet::run_from(const Words& words, size_t first) const {
  Run run{first, first, 0, false};
  for (size_t weight = 0; weight < run_weight_; weight += words.weight(run.end - 1)) {
    if (run.end == words.size()) return std::nullopt;
    run.extend(words);
  }
  return run;
}

// Each place is fetched ahead, since few are in the cache.
void TestSet::add_possible(const Run& run, std::vector<Run>& possible) const {
  __builtin_prefetch(&slots_[index_in(slots_, run.hash)]);
  possible.push_back(run);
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
  const bool has_runs = run_from(words, 0).has_value();
  std::vector<uint64_t>& filter = has_runs ? run_filter_ : whole_filter_;
  words.for_each_shingles(opening_words_, [&](size_t first, std::span<const uint64_t> openings) {
    runs_.clear();
    if (has_runs) {
      for (size_t at = 0; at < openings.size(); ++at) {
        __builtin_prefetch(&filter[index_in(filter, openings[at])]);
        if (const std::optional<Run> run = run_from(words, first + at)) add_possible(*run, runs_);
      }
    } else if (first == 0) {
      for (runs_.push_back({0, 0, 0, true}); runs_[0].end < words.size();) runs_[0].extend(words);
      whole_lengths_.insert(words.size());
    }
    for (const uint64_t opening : has_runs ? openings : openings.first(runs_.size()))
      filter[index_in(filter, opening)] |= filter_bits(opening);
    for (const Run& run : runs_) {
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
  size_t at = index_in(slots_, run.hash);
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
  std::vector<Run> possible;
  words.for_each_shingles(opening_words_, [&](size_t first, std::span<const uint64_t> openings) {
    // Every run holds this many openings in a row, so it is enough to look up one in so many.
    const size_t stride = run_weight_ / kWordWeight - opening_words_ + 1, start = (stride - first % stride) % stride;
    for (size_t at = start; at < openings.size(); at += stride)
      __builtin_prefetch(&run_filter_[index_in(run_filter_, openings[at])]);
    for (size_t at = next_that_passes(whole_filter_, openings, 0, 1); at < openings.size();
         at = next_that_passes(whole_filter_, openings, at + 1, 1)) {
      Run run{first + at, first + at, 0, true};
      for (const size_t length : whole_lengths_) {
        if (run.first + length > words.size()) break;
        while (run.end < run.first + length) run.extend(words);
        add_possible(run, possible);
      }
    }
    for (size_t at = next_that_passes(run_filter_, openings, start, stride); at < openings.size();
         at = next_that_passes(run_filter_, openings, at + stride, stride)) {
      for (size_t back = 0; back < stride && back <= first + at; ++back) {
        if (const std::optional<Run> run = run_from(words, first + at - back)) add_possible(*run, possible);
      }
    }
    for (const Run& run : possible) {
      if (const uint64_t slot = slots_[slot_for(run, words)]) runs.push_back(slot);
    }
    possible.clear();
  });
  std::ranges::sort(runs);
  runs.erase(std::unique(runs.begin(), runs.end()), runs.end());
}

size_t TestSet::first_text_with(uint32_t run) const {
  return std::ranges::upper_bound(starts_, run) - starts_.begin() - 1;
}

void TestSet::note_found(uint32_t run) {
  if (!was_found_.at(run)) found_runs_.push_back(run);
  was_found_[run] = true;
}

std::vector<bool> TestSet::found_texts() const {
  std::vector<bool> found(starts_.size());
  for (const uint32_t run : found_runs_) found[first_text_with(run)] = true;
  for (const auto& [run, text] : second_uses_) {
    if (was_found_[run]) found[text] = true;
  }
  return found;
}

}  // namespace hopsum::dedup
