#pragma once

#include <map>

#include "dedup/corpus/partitions.h"
#include "dedup/cutter.h"
#include "dedup/digest_set.h"

namespace hopsum::dedup {

struct LineOptions {
  CutOptions cut;  // of lines or records; its memory bounds the whole job
  std::string temporary_folder;
  std::vector<std::string> digest_sets = {};  // further data that the inputs are held against
  bool drops_bad_rows = false, allows_absent_fields = false;
  bool lists_drops = false;          // for `take_drops`
  uint64_t listed_places = 0;        // of each group, for `take_groups`
  bool lists_digests = false;        // the same
  DigestSetWriter* saved = nullptr;  // gets each distinct digest of the inputs
  std::function<void(const std::string&)> on_warning = {};

  DigestKind digest_kind() const;
};

// The repeated lines of some files, taken as one dataset, in bounded memory. A line is its exact bytes, less the
// newline. A file that cannot be read, or has a line that is no record, is reported and left out whole.
class RepeatedLines : PieceSink {
 public:
  struct Place {
    const std::string* path;
    size_t file;    // among the scanned ones, if it is in one
    uint64_t line;  // 0 in a set of digests
  };

  // Of the inputs alone.
  struct Totals {
    uint64_t lines = 0, keyless = 0, bad_rows = 0;  // the first includes the second
    uint64_t repeats = 0, repeat_bytes = 0;
    uint64_t known = 0;  // repeats of the other data
    uint64_t fields_met = 0;
  };

  // The line that is kept, and then its repeats among the inputs.
  struct Group {
    uint64_t waste, count, size;
    Bytes digest;
  };

  RepeatedLines(const Comparison& data, const Context& context, const LineOptions& options);

  const Totals& totals() const { return totals_; }

  // Once only, in the order of the inputs. A bad row repeats nothing.
  void take_drops(const std::function<void(const Place& dropped, const std::optional<Place>& kept)>& take);

  // Once only, with the largest waste first. Each group is followed by its listed places.
  void take_groups(const std::function<void(const Group&)>& on_group,
                   const std::function<void(const Place&, bool is_last)>& on_place);

 private:
  // A place is one number: each set of digests has one, and then the files' lines follow in order.
  struct Drop {
    uint64_t place, kept;
    bool operator<(const Drop& other) const { return place < other.place; }
  };

  // A group of any size is sorted as several of these. Its words are its count, size, digest and places.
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
  void require_fields(const Totals& totals, const std::string& where) const;
  size_t file_of(uint64_t place) const;
  Place locate(uint64_t place) const;

  const Comparison& data_;
  const Context& context_;
  const LineOptions& options_;
  std::optional<Partitions> partitions_;
  SpillSorter<Drop> drops_;
  SpillSorter<GroupPart> groups_;
  std::vector<uint64_t> starts_;  // the place of each file's line 1
  std::vector<bool> has_failed_;
  uint64_t last_line_ = 0;  // of the file being read
  Totals totals_, of_file_;
  std::map<size_t, Totals> others_;  // by the path that was given
};

}  // namespace hopsum::dedup
