// Turns are taken in batches. All threads first hold a batch against what was kept before it. One thread then holds
// those that are left against each other, in order. The earliest match wins, so the size of a batch changes no result.
#include "dedup/near/verifier.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include "dedup/near/shingle_set.h"

namespace hopsum::dedup {
namespace {

// A set takes about this many times its text, and a turn this much more for each bucket.
constexpr uint64_t kSetBytesPerByte = 10, kBytesPerBucket = 160;
constexpr uint64_t kBatchMemoryPerThread = uint64_t{4} << 20, kCacheMemoryPerThread = uint64_t{32} << 20;

// A thread does not keep the room that a longer text took.
constexpr size_t kLongTextSize = size_t{256} << 10;

}  // namespace

struct Verifier::Bucket {
  explicit Bucket(BucketId where) : id(where), kept(id.slots) {}

  BucketId id;
  absl::InlinedVector<uint64_t, 2> kept;  // the numbers of their turns
  size_t kept_before = 0;                 // this batch
  size_t turns = 0;                       // in this batch

  std::span<const uint64_t> compared(size_t begin, size_t end) const {
    return {kept.data() + std::min(begin, kMostKeptInBucket), kept.data() + std::min(end, kMostKeptInBucket)};
  }
};

struct Verifier::Turn {
  NearCandidate candidate;
  absl::InlinedVector<Bucket*, 16> buckets;
  std::unique_ptr<ShingleSet> set;
  uint64_t match = UINT64_MAX;  // the number of that turn
  double similarity = 0;
  uint64_t last_compared_with = 0;

  // `compare` gives the similarity to the text of a turn, if it is enough.
  void find_earliest(std::span<const uint64_t> kept, const auto& compare) {
    for (const uint64_t number : kept) {
      if (number >= match) return;
      if (const std::optional<double> found = compare(number)) {
        match = number;
        similarity = *found;
      }
    }
  }
};

// What one thread has: the kept texts that it has read lately.
class Verifier::Worker {
 public:
  Worker(const Verifier& verifier, uint64_t memory) : verifier_(verifier), memory_(memory) {}

  const TextLanes& lanes() const { return words_->lanes(); }

  void hold_against_the_past(Turn& turn, uint64_t number) {
    const bool has_past =
        !turn.candidate.stays && std::ranges::any_of(turn.buckets, [](Bucket* each) { return each->kept_before > 0; });
    const bool has_company = std::ranges::any_of(turn.buckets, [](Bucket* each) { return each->turns > 1; });
    if (has_past || has_company) turn.set = read(turn.candidate);
    if (!has_past) return;
    for (const Bucket* bucket : turn.buckets) {
      turn.find_earliest(bucket->compared(0, bucket->kept_before),
                         [&](uint64_t kept) { return compare(*turn.set, number, kept); });
    }
    if (turn.match != UINT64_MAX || !has_company) turn.set.reset();
    make_room();
  }

 private:
  struct Known {
    SetOutline outline;
    std::unique_ptr<ShingleSet> set;
    uint64_t last_compared_with = 0;
  };

  std::unique_ptr<ShingleSet> read(const NearCandidate& candidate) {
    text_.resize(candidate.text_size);
    verifier_.input_.texts.read(candidate.text_offset, text_);
    auto set = std::make_unique<ShingleSet>(chars_of(text_), verifier_.rules_.shingle, *words_);
    if (text_.size() > kLongTextSize) {
      Bytes().swap(text_);
      words_.emplace(*verifier_.engine_.options().kernel);
    }
    return set;
  }

  std::optional<double> compare(const ShingleSet& set, uint64_t number, uint64_t kept) {
    make_room();
    const auto [entry, is_new] = known_.try_emplace(kept);
    Known& known = entry->second;
    if (std::exchange(known.last_compared_with, number) == number) return std::nullopt;
    std::unique_ptr<ShingleSet> fresh;  // most are needed only once, so a set is kept only when it is read again
    if (is_new) {
      fresh = read(verifier_.past_[kept - 1]);
      known.outline = fresh->outline();
      outline_bytes_ += known.outline.memory() + 2 * sizeof known;
    }
    if (!set.outline().may_reach(*verifier_.rules_.near, known.outline, lanes())) return std::nullopt;
    if (!fresh && !known.set) {
      known.set = read(verifier_.past_[kept - 1]);
      set_bytes_ += known.set->memory();
    }
    return set.similarity(fresh ? *fresh : *known.set, *verifier_.rules_.near);
  }

  // Outlines are small, and settle most comparisons in a crowded bucket, so they outlast the sets.
  void make_room() {
    if (outline_bytes_ > memory_ / 2) {
      known_.clear();
      outline_bytes_ = set_bytes_ = 0;
    } else if (set_bytes_ > memory_ / 2) {
      for (auto& [number, known] : known_) known.set.reset();
      set_bytes_ = 0;
    }
  }

  const Verifier& verifier_;
  const uint64_t memory_;
  std::optional<Words> words_{std::in_place, *verifier_.engine_.options().kernel};
  Bytes text_;
  absl::flat_hash_map<uint64_t, Known> known_;
  uint64_t outline_bytes_ = 0, set_bytes_ = 0;
};

Verifier::Verifier(Engine& engine, const MatchRules& rules, const Input& input, const std::string& folder,
                   uint64_t memory, std::function<void(const Match&)> drop)
    : engine_(engine),
      rules_(rules),
      input_(input),
      drop_(std::move(drop)),
      batch_memory_(std::min(memory / 8, engine.options().threads * kBatchMemoryPerThread)),
      slots_(folder, memory / 2),
      past_(folder, memory / 8) {
  for (uint64_t slot = 0; slot < input.slots; ++slot) slots_.push_back(0);
  const uint64_t threads = std::clamp<uint64_t>(memory / 4 / kBatchMemoryPerThread, 1, engine.options().threads);
  workers_.resize(threads);
  for (auto& worker : workers_)
    worker = std::make_unique<Worker>(*this, std::min(memory / 4 / threads, kCacheMemoryPerThread));
}

Verifier::~Verifier() = default;

void Verifier::add(const NearCandidate& candidate) {
  batch_.emplace_back().candidate = candidate;
  held_ += sizeof(Turn) + kSetBytesPerByte * candidate.text_size + kBytesPerBucket * candidate.bucket_count;
  if (held_ >= batch_memory_) run_batch();
}

uint64_t Verifier::finish() {
  run_batch();
  return crowded_;
}

void Verifier::run_batch() {
  engine_.check_not_cancelled();
  size_t most_buckets = 0;
  for (const Turn& turn : batch_) most_buckets += turn.candidate.bucket_count;
  std::vector<Bucket> buckets;
  buckets.reserve(most_buckets);  // so that none moves
  absl::flat_hash_map<uint64_t, Bucket*> by_slot(most_buckets);
  std::vector<BucketId> ids;
  for (Turn& turn : batch_) {
    ids.resize(turn.candidate.bucket_count);
    input_.buckets.read(turn.candidate.first_bucket, ids);
    for (const BucketId id : ids) {
      Bucket*& bucket = by_slot[id.first_slot];
      if (bucket == nullptr) {
        bucket = &buckets.emplace_back(id);
        slots_.read(id.first_slot, bucket->kept);
        bucket->kept_before = std::ranges::find(bucket->kept, 0) - bucket->kept.begin();
        bucket->kept.resize(bucket->kept_before);
      }
      ++bucket->turns;
      turn.buckets.push_back(bucket);
    }
  }

  const uint64_t first = past_.size() + 1;
  std::atomic<size_t> next = 0;
  engine_.for_each(workers_.size(), [&](size_t worker) {
    for (size_t index = next++; index < batch_.size(); index = next++)
      workers_[worker]->hold_against_the_past(batch_[index], first + index);
  });
  for (size_t index = 0; index < batch_.size(); ++index) settle(batch_[index], first + index);

  for (const Bucket& bucket : buckets) {
    slots_.write(bucket.id.first_slot + bucket.kept_before, std::span(bucket.kept).subspan(bucket.kept_before));
  }
  batch_.clear();
  held_ = 0;
}

void Verifier::settle(Turn& turn, uint64_t number) {
  const uint64_t first_number = number - (&turn - batch_.data());
  const auto compare = [&](uint64_t kept) -> std::optional<double> {
    Turn& other = batch_[kept - first_number];
    if (std::exchange(other.last_compared_with, number) == number ||
        !turn.set->outline().may_reach(*rules_.near, other.set->outline(), workers_[0]->lanes()))
      return std::nullopt;
    return turn.set->similarity(*other.set, *rules_.near);
  };
  for (const Bucket* bucket : turn.buckets) {
    if (!turn.candidate.stays) turn.find_earliest(bucket->compared(bucket->kept_before, bucket->kept.size()), compare);
  }
  past_.push_back(turn.candidate);
  if (turn.match != UINT64_MAX)
    return drop_({turn.candidate.place, past_[turn.match - 1].place, turn.candidate.size, turn.similarity});
  bool is_crowded = false;
  for (Bucket* bucket : turn.buckets) {
    is_crowded = is_crowded || bucket->kept.size() > kMostKeptInBucket;
    if (bucket->kept.size() < bucket->id.slots) bucket->kept.push_back(number);
  }
  if (is_crowded && !turn.candidate.stays) ++crowded_;
}

}  // namespace hopsum::dedup
