#pragma once

#include "dedup/corpus/spool.h"
#include "dedup/decide/rules.h"
#include "hopsum/engine.h"

namespace hopsum::dedup {

// A text is held against only the first so many that were kept in each of its buckets, which keeps the work linear.
inline constexpr uint64_t kMostKeptInBucket = 64;

// Where a bucket lists its kept texts. A slot beyond kMostKeptInBucket only shows that there were more.
struct BucketId {
  uint64_t first_slot : 56, slots : 8;
};

struct NearCandidate {
  Rank rank = {};
  uint64_t place = 0, text_offset = 0, first_bucket = 0;
  uint32_t size = 0, text_size = 0, bucket_count = 0;
  bool stays = false;

  bool operator<(const NearCandidate& other) const { return std::tie(rank, place) < std::tie(other.rank, other.place); }
};

// A row that is dropped, and the one that it is dropped for.
struct Match {
  uint64_t place, kept, size;
  double similarity;
};

// Takes the candidates in turn. Each is dropped for the earliest kept text in its buckets that is similar enough, or
// else is kept itself. Only kept texts enter a bucket, so there are no chains.
class Verifier {
 public:
  struct Input {
    const Spool& texts;
    const SpooledItems<BucketId>& buckets;  // of each candidate
    uint64_t slots;
  };

  Verifier(Engine& engine, const MatchRules& rules, const Input& input, const std::string& folder, uint64_t memory,
           std::function<void(const Match&)> drop);
  ~Verifier();

  // In the order of their ranks.
  void add(const NearCandidate& candidate);

  // Returns how many were kept without being held against all of a crowded bucket.
  uint64_t finish();

 private:
  struct Bucket;
  struct Turn;
  class Worker;

  void run_batch();
  void settle(Turn& turn, uint64_t number);

  Engine& engine_;
  const MatchRules& rules_;
  const Input input_;
  const std::function<void(const Match&)> drop_;
  const uint64_t batch_memory_;
  SpooledItems<uint64_t> slots_;      // the numbers of turns, from 1
  SpooledItems<NearCandidate> past_;  // of each turn before this batch
  std::vector<Turn> batch_;
  uint64_t held_ = 0, crowded_ = 0;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace hopsum::dedup
