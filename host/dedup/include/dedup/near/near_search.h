#pragma once

#include "dedup/context.h"
#include "dedup/corpus/partitions.h"
#include "dedup/near/verifier.h"

namespace hopsum::dedup {

// Finds near-duplicates in bounded memory. Texts that share a band key are a bucket, and each of them is a candidate.
// Call its functions in the order in which they are declared.
class NearSearch {
 public:
  NearSearch(Context& context, const MatchRules& rules, const std::string& folder, uint64_t memory);

  // In the order of their places.
  void add(ByteView band_keys, Partitions::Member text);

  // The places before `first_input` are never held against each other. `is_left_out` may be null.
  void find_candidates(uint64_t first_input, const std::function<bool(uint64_t place)>& is_left_out);

  // Their places. Any number of threads may ask at once.
  uint64_t first_candidate_from(uint64_t begin) const;  // UINT64_MAX if there is none
  std::vector<uint64_t> candidates(uint64_t begin, uint64_t end) const;

  // Of each candidate in order. One that `stays` is never dropped.
  void add_text(uint64_t place, Rank rank, bool stays, std::string_view text);

  // Gives each text that is dropped. Returns how many were kept without being held against all of a crowded bucket.
  uint64_t verify(const std::function<void(const Match&)>& drop);

 private:
  struct Membership {
    Partitions::Member text;
    BucketId bucket;
    bool operator<(const Membership& other) const { return text.place < other.text.place; }
  };

  SpoolCursor<NearCandidate> candidates_from(uint64_t begin) const;

  Context& context_;
  const MatchRules& rules_;
  const std::string folder_;
  const uint64_t memory_;
  std::optional<Partitions> bands_;
  uint64_t slots_ = 0;  // of all buckets
  SpooledItems<BucketId> buckets_;
  SpooledItems<NearCandidate> candidates_;
  std::optional<SpoolCursor<NearCandidate>> awaited_;
  Spool texts_;
  SpillSorter<NearCandidate> by_rank_;
};

}  // namespace hopsum::dedup
