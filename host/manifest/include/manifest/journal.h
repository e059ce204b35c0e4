#pragma once

#include <vector>

#include "support/records.h"
#include "support/work_file.h"

namespace hopsum {

// The digests that earlier runs of one job finished, so that a killed job can go on.
//
// Each run appends its own records in the order of the walk, so looking up is a merge and needs no memory.
class Journal {
 public:
  static constexpr size_t kMaxDigestSize = size_t{1} << 20;

  // A place in the job: which argument, and which path under it.
  struct Place {
    uint64_t argument;
    std::string path;
    auto operator<=>(const Place&) const = default;
  };

  // `job` tells this job from any other. The file is kept once it has anything to go on from.
  Journal(WorkFile& file, ByteView job, bool resume);

  // Why earlier work cannot be used, if it cannot.
  const std::string& why_starting_over() const { return why_starting_over_; }

  struct Found {
    bool was_recorded = false;
    std::optional<Bytes> digest;  // if the file is provably the same
  };

  // Places must be asked for, and recorded, in rising order.
  Found find(const Place& place, const Version& now);
  void record(const Place& place, const Version& version, ByteView digest);

  void flush();

 private:
  struct Run {
    RecordReader records;
    int64_t started_ns;
    uint64_t end = 0;
    std::optional<Place> place = {};
    Version version = {};
    Bytes digest = {};

    void advance();
  };

  uint64_t find_runs(ByteView job);

  WorkFile& file_;
  std::vector<Run> runs_;
  std::optional<RecordWriter> writer_;
  std::string why_starting_over_;
};

}  // namespace hopsum
