#include "dedup/near/shingle_set.h"

namespace hopsum::dedup {
namespace {

// Division rounds as the reading of a decimal does, so 4 of 5 reaches 0.8.
double jaccard(size_t shared, size_t sum_of_sizes) {
  return static_cast<double>(shared) / static_cast<double>(sum_of_sizes - shared);
}

}  // namespace

bool SetOutline::may_reach(double threshold, const SetOutline& other, const TextLanes& lanes) const {
  if (size > other.size) return other.may_reach(threshold, *this, lanes);
  if (size == 0) return other.size == 0;
  const size_t sum = size + other.size;
  if (jaccard(size, sum) < threshold) return false;
  const size_t differences = lanes.count_differences(bits.data(), bits.size(), other.bits.data(), other.bits.size());
  return jaccard((sum - differences) / 2, sum) >= threshold;
}

ShingleSet::ShingleSet(std::string_view text, size_t shingle, Words& words) : length_(shingle) {
  words.read(text);
  if (words.size() < length_) {
    spelled_ = words.without_case_and_spacing(text);
    return;
  }
  words.spell(spelled_, offsets_);
  shingles_.reserve(words.size());
  // Empty slots spare mispredicted branches, but a huge table would take too much memory.
  slots_.resize(words.size() * (words.size() < 1 << 16 ? 6 : 2));
  words.for_each_shingles(length_, [&](size_t word, std::span<const uint64_t> hashes) {
    for (const uint64_t hash : hashes) __builtin_prefetch(&slots_[first_slot(hash >> 32)]);
    for (const uint64_t hash : hashes) {
      const Shingle each{static_cast<uint32_t>(hash >> 32), static_cast<uint32_t>(word++)};
      uint32_t& slot = slots_[slot_for(each, *this)];
      if (slot != 0) continue;
      shingles_.push_back(each);
      slot = shingles_.size();
    }
  });
  outline_.size = shingles_.size();
  outline_.bits.resize(std::max<size_t>(std::bit_ceil(shingles_.size() / 16), 8));
  const size_t mask = outline_.bits.size() - 1;
  for (const Shingle each : shingles_) outline_.bits[each.hash / 64 & mask] ^= uint64_t{1} << each.hash % 64;
}

size_t ShingleSet::memory() const {
  return sizeof *this + spelled_.size() + 4 * (offsets_.size() + slots_.size()) + 8 * shingles_.capacity() +
         outline_.memory();
}

inline std::string_view ShingleSet::spelling(Shingle shingle) const {
  const uint32_t start = offsets_[shingle.first_word];
  return {&spelled_[start], offsets_[shingle.first_word + length_] - start};
}

inline size_t ShingleSet::slot_for(Shingle shingle, const ShingleSet& owner) const {
  size_t at = first_slot(shingle.hash);
  for (; slots_[at] != 0; at = at + 1 == slots_.size() ? 0 : at + 1) {
    const Shingle found = shingles_[slots_[at] - 1];
    if (found.hash == shingle.hash && spelling(found) == owner.spelling(shingle)) break;
  }
  return at;
}

std::optional<double> ShingleSet::similarity(const ShingleSet& other, double threshold) const {
  if (shingles_.empty() != other.shingles_.empty()) return std::nullopt;
  if (spelled_ == other.spelled_) return 1;
  if (shingles_.empty()) return std::nullopt;
  const size_t sum = shingles_.size() + other.shingles_.size();
  size_t shared = other.shingles_.size();  // at most, until all have been looked for
  for (size_t at = 0; at < other.shingles_.size(); ++at) {
    if (at + 16 < other.shingles_.size()) __builtin_prefetch(&slots_[first_slot(other.shingles_[at + 16].hash)]);
    if (slots_[slot_for(other.shingles_[at], other)] == 0 && jaccard(--shared, sum) < threshold) return std::nullopt;
  }
  return jaccard(shared, sum) >= threshold ? std::optional(jaccard(shared, sum)) : std::nullopt;
}

}  // namespace hopsum::dedup
