// The jobs that find what is the same: files, lines, records and chunks. None deletes a file or changes its contents.
#pragma once

#include "hopsum/job.h"

namespace hopsum {

// Sorts digests on a GPU. Without one, the cores or the session's daemons do that.
struct GpuGrouping;

// What a job met in the folders, and left out by rule.
struct Skipped {
  uint64_t links = 0, special_files = 0;
  uint64_t second_names = 0;  // of files that it had already met
  uint64_t side_files = 0;    // of a corpus, such as _SUCCESS; a side folder counts as one
  std::string first_side_file = {};
};

// Files, or folders, with the same content.
struct DuplicateGroup {
  Bytes digest;
  uint64_t size = 0;  // of each member
  std::vector<std::string> paths;

  // For each path. A group from indexes alone has only the first, and any other group only the second.
  std::vector<std::string> hosts = {};
  std::vector<uint64_t> own_bytes = {};  // what deleting it would free

  // What keeping only the first would free.
  uint64_t waste() const;
};

// Where a line is. It is valid only during the job.
struct LinePlace {
  const std::string& path;
  uint64_t line;  // from 1; 0 if `path` is a set of saved digests

  const std::string* field = nullptr;  // of a record of the other data, if the request names fields for that

  // Of a line that is dropped.
  std::optional<double> similarity = {};  // to the one that is kept, in a search for near-duplicates
  bool is_overlap = false;                // it shares a run of words with the one that is kept
};

// A line that is kept, and its repeats among the inputs.
struct RepeatGroup {
  Bytes digest;  // if the request asks for it, and the group was found by its digest
  uint64_t size, count, waste;
};

struct SharedFile {
  const std::string &path, &source;
  uint64_t bytes;  // that the two stored apart before, less any that an earlier file has counted
};

enum class SavingMethod { kFiles, kBlocks, kChunks };

struct Piece {
  SavingMethod method;
  const std::string& path;
  uint64_t offset, length;
  ByteView digest;
};

class DedupListener : public Listener {
 public:
  // Groups come once all the data has been read, with the largest waste first.
  virtual void on_duplicates(const DuplicateGroup& /*group*/) {}

  // The same for lines. Each group is followed by its places, of which the first is the line that is kept.
  virtual void on_repeats(const RepeatGroup& /*group*/) {}
  virtual void on_place(const LinePlace& /*place*/, bool /*is_last*/) {}

  virtual void on_shared(const SharedFile& /*file*/) {}

  // Each block and chunk of a file, once all of the file has been read.
  virtual void on_piece(const Piece& /*piece*/) {}
};

struct DuplicatesRequest {
  std::vector<std::string> paths;  // with none, the groups come from the indexes, and no file is read

  // Other data, or sets of saved digests. Each group is then one file or set from there, and the inputs that equal it.
  std::vector<std::string> against = {};
  std::vector<std::string> indexes = {};          // they spare the reading of files that have no duplicate
  std::optional<std::string> saved_digests = {};  // a new file for the inputs' digests
  bool whole_folders = false;                     // finds folders instead of files
  bool with_empty_files = false;
  Filter filter = {};  // for the inputs alone
  Filter against_filter = {};
  FunctionChoice function = {};
  const GpuGrouping* gpu = nullptr;
};

struct DuplicateTotals {
  bool ok = true;  // nothing failed
  uint64_t groups = 0;
  uint64_t duplicates = 0, wasted_bytes = 0;  // of all but the first in each group
  Skipped skipped = {};
};

DuplicateTotals find_duplicates(Session& session, const DuplicatesRequest& request, DedupListener& listener);

// What to do with a row of JSON Lines that is not JSON.
enum class BadRows { kFail, kKeep, kDrop };

struct RepeatsRequest {
  std::vector<std::string> paths;         // one dataset, in this order; "-" is standard input
  std::vector<std::string> against = {};  // other data, or sets of saved digests, whose lines count as seen

  bool records = false;                  // compares JSON Lines records instead of the lines' bytes
  std::vector<std::string> fields = {};  // of each record, in any order; with none, the whole record counts
  bool allows_absent_fields = false;     // a field that no record has is then no error
  BadRows bad_rows = BadRows::kFail;

  // Each output must be new. None is written unless every input was read.
  std::optional<std::string> output = {};         // all the kept lines, in one file
  std::optional<std::string> output_folder = {};  // or a copy of each input
  std::optional<std::string> removed = {};        // a list of the dropped lines
  std::optional<std::string> saved_digests = {};

  uint64_t listed_places = 0;  // the most that the listener hears of in each group; with 0, it hears of no group
  bool lists_digests = false;

  std::optional<uint64_t> memory = {};               // by default, half of what the process may use
  std::optional<std::string> temporary_folder = {};  // by default, $TMPDIR or /var/tmp
  Selection selection = {};                          // its filter is for the inputs alone
  Filter against_filter = {};
  FunctionChoice function = {};
  const GpuGrouping* gpu = nullptr;

  // Also drops a line whose set of shingles has at least this Jaccard index with that of a kept one: from 0.5 to 1.
  std::optional<double> near = {};
  uint64_t shingle = 5;  // its words

  std::optional<uint64_t> overlap = {};          // also drops a line that shares a run of so many words with `against`
  std::vector<std::string> against_fields = {};  // of the other data's records, each of which is compared by itself

  // The field whose number or date says which of the matching records is kept. With neither, the first is.
  std::optional<std::string> keep_highest = {}, keep_lowest = {};
};

// A file of the other data, in a search for overlap.
struct TestFileTotals {
  std::string path;
  uint64_t records = 0;
  uint64_t found = 0;      // in the inputs
  uint64_t too_short = 0;  // with a text that matches only the same text
};

// Of the inputs alone.
struct RepeatTotals {
  bool ok = true;
  uint64_t lines = 0;
  uint64_t repeats = 0, repeat_bytes = 0;
  uint64_t known = 0;    // the repeats that occur in the other data
  uint64_t keyless = 0;  // the records that had nothing to be compared by, and were kept
  uint64_t bad_rows = 0;
  std::vector<std::string> absent_fields = {};
  Skipped skipped = {};

  uint64_t near = 0;         // the repeats whose similarity is under 1
  uint64_t overlapping = 0;  // the repeats that share a run of words with the other data
  uint64_t crowded = 0;      // the lines that were kept without being held against every candidate
  uint64_t textless = 0;     // the records that hold other values than strings, and so were only compared exactly
  std::vector<TestFileTotals> test_files = {};
};

// Finds the repeated lines or records of a corpus, in bounded memory, and can write the corpus without them.
RepeatTotals find_repeats(Session& session, const RepeatsRequest& request, DedupListener& listener);

struct ReclaimRequest {
  std::vector<std::string> paths;
  bool is_dry_run = false;
  Filter filter = {};
  FunctionChoice function = {};
  const GpuGrouping* gpu = nullptr;
};

struct ReclaimTotals {
  bool ok = true;
  uint64_t files = 0, bytes = 0;  // that are newly shared
  Skipped skipped = {};
};

// Has equal files share their storage. The kernel compares the bytes itself, so no file's content can change.
ReclaimTotals reclaim_storage(Session& session, const ReclaimRequest& request, DedupListener& listener);

struct EstimateRequest {
  std::vector<std::string> paths;
  bool files = true, blocks = true, chunks = true;  // the methods to try
  uint64_t block_size = 64 << 10;                   // from 256 bytes to 16 MiB
  uint64_t chunk_size = 64 << 10;                   // on average: a power of two from 256 bytes to 4 MiB
  bool lists_pieces = false;
  Filter filter = {};
  FunctionChoice function = {};
  const GpuGrouping* gpu = nullptr;
};

struct Savings {
  SavingMethod method;
  uint64_t pieces = 0, unique_pieces = 0, bytes = 0, unique_bytes = 0;
};

struct EstimateTotals {
  bool ok = true;
  std::vector<Savings> savings = {};
  Skipped skipped = {};
};

// Reads each file once, and works out what each method would save.
EstimateTotals estimate_savings(Session& session, const EstimateRequest& request, DedupListener& listener);

struct IndexRequest {
  std::vector<std::string> paths;
  std::string index;          // a SQLite file, which is created if need be
  bool drops_absent = false;  // even if a drive seems not to be mounted
  Filter filter = {};
  FunctionChoice function = {};
};

struct IndexTotals {
  bool ok = true;
  uint64_t unchanged = 0, hashed = 0, hashed_bytes = 0, dropped = 0;
  uint64_t kept = 0;  // since their drive seems not to be mounted
};

// Hashes what is new or may have changed, and drops what is gone from the folders that could be listed.
IndexTotals update_index(Session& session, const IndexRequest& request, Listener& listener);

}  // namespace hopsum
