#pragma once

#include <optional>

#include "dedup/near/words.h"

namespace hopsum::dedup {

// Enough of a set to prove quickly that most others are too unlike it. Each shingle flips one bit, so two sets differ
// in at least as many shingles as their bits do.
struct SetOutline {
  size_t size = 0;
  std::vector<uint64_t> bits = {};

  bool may_reach(double threshold, const SetOutline& other, const TextLanes& lanes) const;
  size_t memory() const { return sizeof *this + 8 * bits.size(); }
};

// A text's distinct shingles. They are compared by their words, so no collision of hashes can change a result.
class ShingleSet {
 public:
  ShingleSet(std::string_view text, size_t shingle, Words& words);

  const SetOutline& outline() const { return outline_; }
  size_t memory() const;

  // The Jaccard index, if it is at least the threshold.
  std::optional<double> similarity(const ShingleSet& other, double threshold) const;

 private:
  struct Shingle {
    uint32_t hash, first_word;
  };

  std::string_view spelling(Shingle shingle) const;
  size_t first_slot(uint64_t hash) const { return hash * slots_.size() >> 32; }

  // The slot that has this shingle of `owner`, or else the empty one where it would go.
  size_t slot_for(Shingle shingle, const ShingleSet& owner) const;

  size_t length_;
  std::string spelled_;            // the words; or if they make no shingle, the text without case and spacing
  std::vector<uint32_t> offsets_;  // of each word in it
  std::vector<Shingle> shingles_;
  std::vector<uint32_t> slots_;  // a hash table of indices into `shingles_`, from 1
  SetOutline outline_;
};

}  // namespace hopsum::dedup
