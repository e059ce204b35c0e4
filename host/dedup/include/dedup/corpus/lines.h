#pragma once

#include "dedup/cutter.h"
#include "dedup/decide/decider.h"

namespace hopsum::dedup {

// A request, with its defaults filled in.
struct LineOptions {
  const RepeatsRequest& request;
  CutOptions cut;  // of lines or records; its memory bounds the whole job
  std::string temporary_folder;
  std::vector<std::string> digest_sets = {};  // further data that the inputs are held against
  DigestSetWriter* saved = nullptr;           // gets each distinct digest of the inputs
  Cutter* cutter = nullptr;                   // reads the files in place of the session's

  bool lists_drops() const { return request.output || request.output_folder || request.removed; }
  DigestKind digest_kind() const;
  MatchRules rules() const;
  std::vector<std::string> against_fields() const;  // each once
};

// Throws RequestError unless the session can do what is asked.
void check_request(const RepeatsRequest& request, Session& session);
LineOptions line_options(const RepeatsRequest& request, const Parameters& parameters);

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
    uint64_t lines = 0, keyless = 0, textless = 0, bad_rows = 0;  // the first includes the next two
    uint64_t fields_met = 0;

    uint64_t comparable() const { return lines - keyless - textless; }
  };

  // What the decider has as one shard: a file, or one field of a file of the other data.
  struct Part {
    size_t file;
    const std::string* field = nullptr;
  };

  void add_digest_sets();
  void read(std::span<const size_t> parts);
  CutOptions cut_options_for(const Part& part);
  size_t shard_of(size_t part) const { return options_.digest_sets.size() + part; }
  void begin(size_t part);
  void on_pieces(size_t index, const Pieces& pieces) override;
  void on_end(size_t index, const std::optional<Error>& error) override;
  void end_other_data(const Part& part, const Counts& found);
  void end_input(const ScannedFile& scanned, const Counts& found);
  std::vector<std::string> absent_fields(const Counts& counts) const;
  void check_inputs() const;
  void check_comparable(const std::string& path, const std::string* field, const Counts& counts,
                        std::string_view remedy);
  Place locate(RowId row) const;
  Place locate(const DroppedRow& dropped) const;

  const Comparison& data_;
  Context& context_;
  const LineOptions& options_;
  const RepeatsRequest& request_ = options_.request;
  const MatchRules rules_ = options_.rules();
  const std::vector<std::string> against_fields_ = options_.against_fields();
  Decider decider_;

  std::vector<Part> parts_;
  std::span<const size_t> reading_;  // the parts that the cutter has
  size_t begun_ = 0;                 // parts
  bool reads_texts_ = false;         // of the candidates, which is the second reading
  size_t last_failed_ = SIZE_MAX;    // file
  RepeatTotals totals_;
  Counts of_part_, of_inputs_;
  std::vector<Counts> of_fields_;  // of the file of the other data that is being read
  uint64_t against_fields_met_ = 0;
};

}  // namespace hopsum::dedup
