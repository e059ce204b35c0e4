#pragma once

#include "dedup/corpus/partitions.h"
#include "dedup/cutter.h"
#include "dedup/digest_set.h"

namespace hopsum::dedup {

// A request, with its defaults filled in.
struct LineOptions {
  const RepeatsRequest& request;
  CutOptions cut;  // of lines or records; its memory bounds the whole job
  std::string temporary_folder;
  std::vector<std::string> digest_sets = {};  // further data that the inputs are held against
  DigestSetWriter* saved = nullptr;           // gets each distinct digest of the inputs

  bool lists_drops() const { return request.output || request.output_folder || request.removed; }
  DigestKind digest_kind() const;
};

// The repeated lines of some files, taken as one dataset, in bounded memory. A line is its exact bytes, less the
// newline. A file that cannot be read, or has a line that is no record, is reported and left out whole.
class RepeatedLines : PieceSink {
 public:
  struct Place : LinePlace {
    size_t file;  // among the scanned ones, if it is in one
  };

  RepeatedLines(const Comparison& data, Context& context, const LineOptions& options);

  const RepeatTotals& totals() const { return totals_; }

  // Each of these may be called once. Drops come in the order of the inputs, and a bad row has no `kept`.
  void take_drops(const std::function<void(const Place& dropped, const std::optional<Place>& kept)>& take);
  void take_groups(DedupListener& listener);

 private:
  struct Counts {
    uint64_t lines = 0, keyless = 0, bad_rows = 0;  // the first includes the second
    uint64_t fields_met = 0;
  };

  // A place is one number: each set of digests has one, and then the files' lines follow in order.
  struct Drop {
    uint64_t place, kept;
    bool operator<(const Drop& other) const { return place < other.place; }
  };

  // The sorter takes items of one size, so a group is split into these. In a row, their words are the group's count,
  // its size, its digest and its places.
  struct GroupPart {
    uint64_t waste, kept, index;
    std::array<uint64_t, 4> words;
    bool operator<(const GroupPart& other) const {
      return std::tie(other.waste, kept, index) < std::tie(waste, other.kept, other.index);
    }
  };

  void on_pieces(size_t file, const Pieces& pieces) override;
  void on_end(size_t file, const std::optional<Error>& error) override;
  void on_group(ByteView digest, const Partitions::Members& members);
  std::vector<std::string> absent_fields(const Counts& counts) const;
  void check_inputs() const;
  void check_comparable(const std::string& path, const Counts& counts, std::string_view remedy);
  size_t file_of(uint64_t place) const;
  Place locate(uint64_t place) const;

  const Comparison& data_;
  Context& context_;
  const LineOptions& options_;
  const RepeatsRequest& request_ = options_.request;
  std::optional<Partitions> partitions_;
  SpillSorter<Drop> drops_;
  SpillSorter<GroupPart> groups_;
  std::vector<uint64_t> starts_;   // the place of each file's line 1
  std::vector<uint64_t> headers_;  // the place of line 1 in each CSV file of the inputs
  std::vector<bool> has_failed_;
  uint64_t last_line_ = 0;  // of the file being read
  RepeatTotals totals_;
  Counts of_file_, of_inputs_;
};

}  // namespace hopsum::dedup
