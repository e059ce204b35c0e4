// Decides which rows of a corpus are dropped, in bounded memory. It knows no file format.
#pragma once

#include "dedup/context.h"
#include "dedup/decide/group_list.h"
#include "dedup/decide/sketcher.h"
#include "dedup/digest_set.h"
#include "dedup/near/near_search.h"

namespace hopsum::dedup {

struct DeciderOptions {
  MatchRules rules = {};
  std::string temporary_folder;
  uint64_t memory = 0;               // of the whole job
  bool lists_drops = true;           // for take_drops
  uint64_t listed_places = 0;        // of each group, for take_groups
  bool joins_inputs = false;         // into one output, which needs a header only once
  DigestSetWriter* saved = nullptr;  // gets each distinct digest of the inputs
};

struct Shard {
  bool is_other_data = false;
  bool has_same_rows = false;  // as the shard before: it is another field of the same file of the other data
  bool has_header = false;     // row 1 is that of a CSV file, and stays
};

// Neighbouring rows of one shard, less those that have nothing to be compared by.
struct Rows {
  std::span<const uint64_t> numbers;  // rising, from 0 or from 1; saved digests are all row 0
  std::span<const uint64_t> sizes;    // in bytes, for the totals; it may be empty
  ByteView digests;
  ByteView sketches = {};  // if the rules need them
};

struct RowId {
  size_t shard;  // they are numbered from 0 as they begin
  uint64_t row;
};

struct DroppedRow {
  RowId row;
  std::optional<RowId> kept;         // a row that stays, or one of the other data; nothing for a bad row
  std::optional<double> similarity;  // under `rules.near`, unless it is dropped for overlap
  bool is_overlap;
};

struct Decisions {
  uint64_t repeats = 0, repeat_bytes = 0;  // of all kinds
  uint64_t known = 0;                      // the repeats that match the other data
  uint64_t near = 0;                       // the repeats whose similarity is under 1
  uint64_t overlapping = 0;                // the repeats that overlap the other data
  uint64_t crowded = 0;                    // the rows that were kept without being held against every candidate
  uint64_t textless = 0;                   // the inputs' rows that were compared by their digests alone

  // Under `rules.overlap`, for each file of the other data.
  struct TestFile {
    size_t shard;  // its first
    uint64_t records = 0, found = 0, too_short = 0;
  };
  std::vector<TestFile> test_files = {};
};

// Call its functions in the order in which they are declared.
class Decider {
 public:
  // The context gives the size of a digest, the threads and the grouping.
  Decider(Context& context, DeciderOptions options);

  // For each shard in order, with all of the other data first. A shard that failed is left out whole.
  void begin_shard(const Shard& shard);
  void add(const Rows& rows);
  void drop_bad_row(uint64_t row);
  uint64_t end_shard(bool has_failed = false);  // returns how many of its rows had no text, if that is needed

  bool has_scores() const { return score_kind_ != Score::Kind::kMissing; }

  // Once the other data has ended: what the inputs' Sketchers need. Null without `rules.overlap`.
  const TestSet* tests();

  // Settles the exact repeats, and finds the candidates for near ones.
  void propose();

  // The rows from `begin` up to `end` whose texts are needed: none without `rules.near`. Any thread may ask.
  std::vector<uint64_t> wanted_rows(size_t shard, uint64_t begin = 0, uint64_t end = UINT64_MAX) const;
  bool wants_rows_of(size_t shard) const;

  // For each of those, in order.
  void add_text(RowId row, std::string_view text);

  Decisions decide();

  // Each may be called once. Drops come in the order of the inputs, and groups with the largest waste first.
  // A group's first member is the row that stays, and has no `kept`.
  void take_drops(const std::function<void(const DroppedRow&)>& take);
  void take_groups(const std::function<void(const RepeatGroup&)>& on_group,
                   const std::function<void(const DroppedRow&, bool is_last)>& on_member);

 private:
  // A place is one number for a shard and a row in it.
  struct Drop {
    uint64_t place, kept;
    double similarity;
    bool operator<(const Drop& other) const { return place < other.place; }
  };
  struct MatchByKept : Match {
    bool operator<(const Match& other) const { return std::tie(kept, place) < std::tie(other.kept, other.place); }
  };
  struct ShardState : Shard {
    bool has_failed = false;
    uint64_t textless = 0;
  };

  uint64_t place_of(uint64_t row);
  bool add_sketch(Partitions::Member row, const Sketch& sketch);
  void on_equal_digests(ByteView digest, const Partitions::Members& members);
  void drop(const Match& match);
  void count_tests(const std::vector<bool>& found);
  uint64_t end_of(size_t shard) const { return shard + 1 < starts_.size() ? starts_[shard + 1] : end_; }
  Rank rank_of(uint64_t place) const;
  bool is_header(uint64_t place) const;
  bool is_left_out(uint64_t place) const;
  RowId locate(uint64_t place) const;
  DroppedRow describe(const Drop& drop) const;

  Context& context_;
  const DeciderOptions options_;
  const MatchRules& rules_ = options_.rules;
  const uint64_t memory_;  // less that of the tests

  std::vector<ShardState> shards_;
  std::vector<uint64_t> starts_;   // the place of each shard's row 0
  std::vector<uint64_t> headers_;  // their places
  uint64_t end_ = 0, first_input_ = UINT64_MAX;
  bool has_failures_ = false;

  std::optional<Partitions> digests_;
  SpooledItems<Rank> ranks_;  // of each place from the first input on
  Score::Kind score_kind_ = Score::Kind::kMissing;
  std::optional<NearSearch> near_;
  std::optional<TestSet> tests_;
  std::vector<uint64_t> test_places_;  // of each text in `tests_`

  SpillSorter<MatchByKept> matches_;  // near ones and overlaps
  SpillSorter<Drop> drops_;
  GroupList groups_;
  Decisions decisions_;
};

}  // namespace hopsum::dedup
