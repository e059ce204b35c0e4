#include "dedup/decide/decider.h"

#include <cmath>
#include <map>

namespace hopsum::dedup {
namespace {

constexpr uint64_t kNoPlace = UINT64_MAX;

// In place of a similarity.
constexpr double kOverlap = -1;

// In a member's size: its text decides what becomes of it, and its digest is only to be saved.
constexpr uint32_t kOnlySaved = uint32_t{1} << 31;

// The rest is for the program itself, and for reading.
uint64_t memory_for_deciding(const DeciderOptions& options) {
  const uint64_t memory = options.memory * 3 / 4 - std::min<uint64_t>(options.memory / 2, uint64_t{24} << 20);
  return memory - (options.rules.overlap ? memory_for_tests(options.memory) : 0);
}

}  // namespace

Decider::Decider(Context& context, DeciderOptions options)
    : context_(context),
      options_(std::move(options)),
      memory_(memory_for_deciding(options_)),
      digests_(std::in_place, context.parameters.length, options_.temporary_folder,
               rules_.near               ? memory_ / 8
               : rules_.needs_sketches() ? memory_ * 5 / 8
                                         : memory_ * 3 / 4),
      ranks_(options_.temporary_folder, memory_ / 16),
      matches_(options_.temporary_folder, memory_ / 16),
      drops_(options_.temporary_folder, memory_ / 8),
      groups_(options_.temporary_folder, memory_ / 8, options_.listed_places) {
  rules_.check();
  if (rules_.near) near_.emplace(context, rules_, options_.temporary_folder, memory_ * 3 / 4);
  if (rules_.overlap) tests_.emplace(*rules_.overlap, memory_for_tests(options_.memory));
}

void Decider::begin_shard(const Shard& shard) {
  shards_.push_back({shard});
  starts_.push_back(end_++);
  if (!shard.is_other_data) first_input_ = std::min(first_input_, starts_.back());
  if (shard.has_header) headers_.push_back(place_of(1));
}

uint64_t Decider::place_of(uint64_t row) {
  end_ = std::max(end_, starts_.back() + row + 1);
  return starts_.back() + row;
}

void Decider::add(const Rows& rows) {
  const size_t digest_size = context_.parameters.length;
  ByteView sketches = rows.sketches;
  for (size_t index = 0; index < rows.numbers.size(); ++index) {
    Partitions::Member member{place_of(rows.numbers[index]),
                              static_cast<uint32_t>(rows.sizes.empty() ? 0 : rows.sizes[index]) & ~kOnlySaved};
    if (!rows.sketches.empty() && add_sketch(member, Sketch::take(sketches))) {
      if (options_.saved == nullptr || member.place < first_input_) continue;
      member.size |= kOnlySaved;
    }
    digests_->add(rows.digests.subspan(index * digest_size, digest_size), member);
  }
}

// Returns whether the row's text decides what becomes of it, so that its digest need not.
bool Decider::add_sketch(Partitions::Member row, const Sketch& sketch) {
  const bool is_input = row.place >= first_input_;
  if (is_input && sketch.score.kind != Score::Kind::kMissing) {
    if (has_scores() && sketch.score.kind != score_kind_)
      refuse("some of the values to keep records by are numbers, and some are dates");
    score_kind_ = sketch.score.kind;
    while (first_input_ + ranks_.size() < row.place) ranks_.push_back(Rank::of({}, rules_.keep));
    ranks_.push_back(Rank::of(sketch.score, rules_.keep));
  }
  if (!sketch.has_text && rules_.reads_text()) ++shards_.back().textless;
  if (!sketch.has_text && sketch.shared_runs.empty()) return false;
  if (tests_ && !is_input) {
    tests_->add(sketch.test_text);
    test_places_.push_back(uint64_t{row.place});
  }
  if (!sketch.shared_runs.empty() && !is_header(row.place)) {
    const TestSet& finished = *tests();
    const uint64_t test = test_places_[finished.first_text_with(Unpacker{sketch.shared_runs}.number<uint32_t>())];
    for (Unpacker runs{sketch.shared_runs}; !runs.bytes.empty();) tests_->note_found(runs.number<uint32_t>());
    matches_.add({{row.place, test, row.size, kOverlap}});
    return true;
  }
  if (near_) near_->add(sketch.band_keys, row);
  return !is_input || (near_ && !is_header(row.place));
}

void Decider::drop_bad_row(uint64_t row) {
  if (options_.lists_drops) drops_.add({place_of(row), kNoPlace, 0});
}

uint64_t Decider::end_shard(bool has_failed) {
  ShardState& shard = shards_.back();
  shard.has_failed = has_failed;
  has_failures_ = has_failures_ || has_failed;
  if (!has_failed && !shard.is_other_data) decisions_.textless += shard.textless;
  return shard.textless;
}

const TestSet* Decider::tests() {
  if (!tests_) return nullptr;
  tests_->finish();
  return &*tests_;
}

void Decider::propose() {
  Partitions::Visitor visitor{std::bind_front(&Context::group, &context_), nullptr,
                              std::bind_front(&Decider::on_equal_digests, this), options_.saved != nullptr};
  if (has_failures_) visitor.is_left_out = std::bind_front(&Decider::is_left_out, this);
  digests_->visit(visitor);
  digests_.reset();
  if (near_) near_->find_candidates(first_input_, visitor.is_left_out);
}

void Decider::on_equal_digests(ByteView digest, const Partitions::Members& members) {
  const auto for_each_member = [&](const auto& take) {
    members([&](std::span<const Partitions::Member> some) { std::ranges::for_each(some, take); });
  };
  uint64_t kept = kNoPlace;
  if (has_scores()) {
    Rank best;
    for_each_member([&](Partitions::Member member) {
      const Rank rank = rank_of(member.place);
      if (kept != kNoPlace && rank >= best) return;
      kept = member.place;
      best = rank;
    });
  }
  uint64_t header = kNoPlace;    // the first among the inputs that stays, if a header equals it
  std::optional<uint64_t> size;  // of the first among the inputs
  for_each_member([&](Partitions::Member member) {
    if (member.place >= first_input_ && !size) size = member.size & ~kOnlySaved;
    if ((member.size & kOnlySaved) != 0) return;
    if (kept == kNoPlace) kept = member.place;
    if (member.place < first_input_) return;
    if (header == kNoPlace && (member.place == kept || is_header(member.place))) header = member.place;
    // Each copy needs its header, whatever the other data holds. One joined output needs it once.
    if (!is_header(member.place)) {
      if (member.place != kept) drop({member.place, kept, member.size, 1});
    } else if (options_.joins_inputs && member.place != header) {
      drop({member.place, header, member.size, 1});
    }
  });
  groups_.end_group(digest, size);
  if (size && options_.saved != nullptr) options_.saved->add(digest);
}

void Decider::drop(const Match& match) {
  ++decisions_.repeats;
  decisions_.repeat_bytes += match.size + 1;
  if (match.kept < first_input_) ++decisions_.known;
  if (match.similarity < 1) ++(match.similarity == kOverlap ? decisions_.overlapping : decisions_.near);
  if (options_.lists_drops) drops_.add({match.place, match.kept, match.similarity});
  groups_.add(match);
}

std::vector<uint64_t> Decider::wanted_rows(size_t shard, uint64_t begin, uint64_t end) const {
  if (!near_) return {};
  const uint64_t start = starts_.at(shard), size = end_of(shard) - start;
  std::vector<uint64_t> rows = near_->candidates(start + std::min(begin, size), start + std::min(end, size));
  for (uint64_t& row : rows) row -= start;
  return rows;
}

bool Decider::wants_rows_of(size_t shard) const {
  return near_ && near_->first_candidate_from(starts_.at(shard)) < end_of(shard);
}

void Decider::add_text(RowId row, std::string_view text) {
  const uint64_t place = starts_.at(row.shard) + row.row;
  near_.value().add_text(place, rank_of(place), place < first_input_ || is_header(place), text);
}

Decisions Decider::decide() {
  if (near_) decisions_.crowded = near_->verify([&](const Match& match) { matches_.add({match}); });
  near_.reset();
  std::vector<bool> found = tests_ ? tests()->found_texts() : std::vector<bool>();
  uint64_t kept = kNoPlace;
  matches_.drain([&](const Match& match) {
    context_.session.check_not_cancelled();
    if (is_left_out(match.place) || is_left_out(match.kept)) return;
    if (std::exchange(kept, match.kept) != match.kept) groups_.end_group({});
    drop(match);
    if (tests_ && kept < first_input_)
      found[std::ranges::lower_bound(test_places_, kept) - test_places_.begin()] = true;
  });
  groups_.end_group({});
  if (tests_) count_tests(found);
  return decisions_;
}

// A record counts once, however many of its fields are texts.
void Decider::count_tests(const std::vector<bool>& found) {
  struct Record {
    bool is_found = false, is_too_short = false;
  };
  for (size_t shard = 0, text = 0; shard < shards_.size() && shards_[shard].is_other_data;) {
    Decisions::TestFile file{shard};
    std::map<uint64_t, Record> records;
    do {
      for (; text < test_places_.size() && locate(test_places_[text]).shard == shard; ++text) {
        Record& record = records[test_places_[text] - starts_[shard]];
        record = {record.is_found || found[text], record.is_too_short || tests_->is_too_short(text)};
      }
      ++shard;
    } while (shard < shards_.size() && shards_[shard].has_same_rows);
    for (const auto& [row, record] : records) {
      ++file.records;
      if (record.is_found) ++file.found;
      if (record.is_too_short) ++file.too_short;
    }
    if (!shards_[file.shard].has_failed) decisions_.test_files.push_back(file);
  }
}

Rank Decider::rank_of(uint64_t place) const {
  if (place < first_input_) return {-HUGE_VAL, -HUGE_VAL};
  return place - first_input_ < ranks_.size() ? ranks_[place - first_input_] : Rank::of({}, rules_.keep);
}

bool Decider::is_header(uint64_t place) const { return std::ranges::binary_search(headers_, place); }

bool Decider::is_left_out(uint64_t place) const { return has_failures_ && shards_[locate(place).shard].has_failed; }

RowId Decider::locate(uint64_t place) const {
  const size_t shard = std::ranges::upper_bound(starts_, place) - starts_.begin() - 1;
  return {shard, place - starts_[shard]};
}

DroppedRow Decider::describe(const Drop& drop) const {
  context_.session.check_not_cancelled();
  if (drop.kept == kNoPlace || drop.kept == drop.place) return {locate(drop.place), {}, {}, false};
  const bool is_overlap = drop.similarity == kOverlap;
  return {locate(drop.place), locate(drop.kept),
          rules_.near && !is_overlap ? std::optional(drop.similarity) : std::nullopt, is_overlap};
}

void Decider::take_drops(const std::function<void(const DroppedRow&)>& take) {
  drops_.drain([&](const Drop& drop) { take(describe(drop)); });
}

void Decider::take_groups(const std::function<void(const RepeatGroup&)>& on_group,
                          const std::function<void(const DroppedRow&, bool)>& on_member) {
  groups_.drain(on_group, [&](const Match& member, bool is_last) {
    on_member(describe({member.place, member.kept, member.similarity}), is_last);
  });
}

}  // namespace hopsum::dedup
