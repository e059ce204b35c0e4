// The part of deduplication that must run where the data is: cutting files into pieces, and hashing those.
#pragma once

#include "dedup/decide/rules.h"
#include "dedup/scan.h"

namespace hopsum::dedup {

enum class Cut {
  kBlocks,
  kChunks,
  kLines,
  kRecords,  // JSON Lines, by their keys; blank lines do not count
  kEnds,     // one piece, whose digest is a quick checksum of both ends of the file
};

inline constexpr size_t kEndSize = 4096, kMaxFields = 64;

class TestSet;

// How lines or records get their sketches.
struct Sketching {
  MatchRules rules;
  const TestSet* tests = nullptr;
  std::optional<std::string> score_field = {};
  bool needs_digests = true;  // of the rows that have text; the first line of a file gets one in any case
};

struct CutOptions {
  std::vector<Cut> cuts;  // one, or blocks and chunks
  Parameters parameters = {};
  size_t block_size = size_t{64} << 10, chunk_size = size_t{64} << 10, max_line_size = size_t{256} << 20;
  std::vector<std::string> fields = {};  // at most kMaxFields
  bool lists_bad_rows = false;           // instead of failing their file
  uint64_t memory = uint64_t{1} << 30;   // of the whole job, of which lines and records take a small share

  // A daemon does neither of these. With the second, the pieces are only the texts of the lines that it gives, for a
  // file and a range of line numbers. Any thread may call it.
  std::optional<Sketching> sketching = {};
  std::function<std::vector<uint64_t>(size_t file, uint64_t begin, uint64_t end)> wanted_lines = {};
};

// Neighbouring pieces of one file.
struct Pieces {
  Cut cut;
  std::vector<uint64_t> lengths = {};
  Bytes digests = {};
  std::vector<uint64_t> line_numbers = {};
  uint64_t keyless_records = 0;           // with a missing field or only nulls, and so no pieces
  uint64_t fields_met = 0;                // a bit for each field that some record has, even as null
  std::vector<uint64_t> bad_rows = {};    // their line numbers
  std::vector<uint64_t> hole_bytes = {};  // in each block or chunk; empty if the file has no holes
  Bytes sketches = {};
  std::string texts = {};  // of the wanted lines, one after another; `lengths` are then theirs
};

// It is called for the files in order, on the calling thread.
class PieceSink {
 public:
  virtual ~PieceSink() = default;
  virtual void on_pieces(size_t file, const Pieces& pieces) = 0;
  // After an error, the file's earlier pieces must be discarded.
  virtual void on_end(size_t file, const std::optional<Error>& error) = 0;
};

class Cutter {
 public:
  virtual ~Cutter() = default;
  virtual void cut(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink) = 0;
};

// Reads the files in this process.
class LocalCutter : public Cutter {
 public:
  explicit LocalCutter(Storage& storage) : storage_(storage) {}

  void cut(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink) override;

 private:
  Storage& storage_;
};

// LocalCutter's parts.
void cut_blocks_and_chunks(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink,
                           Storage& storage);
void cut_lines(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink, Storage& storage);

}  // namespace hopsum::dedup
