#include "dedup/near/near_search.h"

#include <cstring>
#include <ranges>

#include "dedup/near/min_hash.h"

namespace hopsum::dedup {
namespace {

// Most keys occur once, and two bits for each value of some of their bits rule those out for less than sorting costs.
Groups group_band_keys(Context& context, ByteView keys) {
  const size_t count = keys.size() / MinHash::kKeySize;
  const auto key_at = [&](size_t index) {
    uint64_t key = 0;
    std::memcpy(&key, &keys[index * sizeof key], sizeof key);
    return key;
  };
  struct Seen {
    uint64_t once = 0, twice = 0;
  };
  std::vector<Seen> seen(count / 8 + 1);
  const auto seen_of = [&](uint64_t key) -> Seen& { return seen[(key >> 32) * seen.size() >> 32]; };
  const auto bit_of = [](uint64_t key) { return uint64_t{1} << (key >> 26 & 63); };
  for (size_t index = 0; index < count; ++index) {
    const uint64_t key = key_at(index);
    Seen& bits = seen_of(key);
    bits.twice |= bits.once & bit_of(key);
    bits.once |= bit_of(key);
  }
  // A collision of keys only makes a candidate, so they are half as long as the least that can be grouped.
  std::vector<uint64_t> padded;
  std::vector<uint32_t> indices;
  padded.reserve(2 * count);
  for (size_t index = 0; index < count; ++index) {
    const uint64_t key = key_at(index);
    if ((seen_of(key).twice & bit_of(key)) == 0) continue;
    padded.push_back(key);
    padded.push_back(0);
    indices.push_back(index);
  }
  Groups groups = context.group_by(bytes_of_items<uint64_t>(padded), 2 * MinHash::kKeySize);
  for (uint32_t& member : groups.members) member = indices[member];
  return groups;
}

}  // namespace

// The band keys take most of the memory. Once they are grouped, the texts and the verifier have it.
NearSearch::NearSearch(Context& context, const MatchRules& rules, const std::string& folder, uint64_t memory)
    : context_(context),
      rules_(rules),
      folder_(folder),
      memory_(memory),
      bands_(std::in_place, MinHash::kKeySize, folder, memory * 3 / 4),
      buckets_(folder, memory / 16),
      candidates_(folder, memory / 32),
      texts_(folder, memory / 3),
      by_rank_(folder, memory / 16) {}

void NearSearch::add(ByteView band_keys, Partitions::Member text) {
  for (size_t at = 0; at < band_keys.size(); at += MinHash::kKeySize)
    bands_->add(band_keys.subspan(at, MinHash::kKeySize), text);
}

void NearSearch::find_candidates(uint64_t first_input, const std::function<bool(uint64_t)>& is_left_out) {
  SpillSorter<Membership> memberships(folder_, memory_ / 8);
  const auto add_bucket = [&](ByteView /*key*/, const Partitions::Members& members) {
    uint64_t count = 0, last = 0;
    members([&](std::span<const Partitions::Member> some) {
      count += some.size();
      last = some.back().place;
    });
    if (last < first_input) return;
    const BucketId bucket{slots_, std::min(count - 1, kMostKeptInBucket + 1)};
    slots_ += bucket.slots;
    members([&](std::span<const Partitions::Member> some) {
      for (const Partitions::Member member : some) memberships.add({member, bucket});
    });
  };
  bands_->visit({std::bind_front(group_band_keys, std::ref(context_)), is_left_out, add_bucket});
  bands_.reset();

  NearCandidate candidate;
  memberships.drain([&](const Membership& each) {
    if (candidate.bucket_count > 0 && each.text.place != candidate.place) {
      context_.session.check_not_cancelled();
      candidates_.push_back(std::exchange(candidate, {.first_bucket = buckets_.size()}));
    }
    candidate.place = each.text.place;
    candidate.size = each.text.size;
    ++candidate.bucket_count;
    buckets_.push_back(each.bucket);
  });
  if (candidate.bucket_count > 0) candidates_.push_back(candidate);
  awaited_ = candidates_.cursor(0, candidates_.size());
}

SpoolCursor<NearCandidate> NearSearch::candidates_from(uint64_t begin) const {
  const auto indices = std::views::iota(uint64_t{0}, candidates_.size());
  const auto is_before = [&](uint64_t index) { return candidates_[index].place < begin; };
  return candidates_.cursor(std::ranges::partition_point(indices, is_before) - indices.begin(), candidates_.size());
}

uint64_t NearSearch::first_candidate_from(uint64_t begin) const {
  const SpoolCursor<NearCandidate> first = candidates_from(begin);
  return first.has_ended() ? UINT64_MAX : first.item().place;
}

std::vector<uint64_t> NearSearch::candidates(uint64_t begin, uint64_t end) const {
  std::vector<uint64_t> places;
  for (auto next = candidates_from(begin); !next.has_ended() && next.item().place < end; next.advance())
    places.push_back(next.item().place);
  return places;
}

void NearSearch::add_text(uint64_t place, Rank rank, bool stays, std::string_view text) {
  // Those of a file that could not be read again are passed over.
  while (!awaited_->has_ended() && awaited_->item().place < place) awaited_->advance();
  if (awaited_->has_ended() || awaited_->item().place != place) refuse("a text was given that was not asked for");
  NearCandidate candidate = awaited_->item();
  awaited_->advance();
  candidate.rank = rank;
  candidate.stays = stays;
  candidate.text_offset = texts_.size();
  candidate.text_size = text.size();
  texts_.append(bytes_of(text));
  by_rank_.add(candidate);
}

uint64_t NearSearch::verify(const std::function<void(const Match&)>& drop) {
  Verifier verifier(context_.session, rules_, {texts_, buckets_, slots_}, folder_, memory_ / 2, drop);
  by_rank_.drain([&](const NearCandidate& candidate) { verifier.add(candidate); });
  return verifier.finish();
}

}  // namespace hopsum::dedup
