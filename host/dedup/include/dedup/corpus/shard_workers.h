#pragma once

#include "dedup/corpus/output_folder.h"
#include "dedup/cutter.h"

namespace hopsum::dedup {

// Reads and copies a corpus's shards for its job: on other machines, or in a format that the library cannot read.
// The job calls these in order, with `cut` for each reading between `take_on` and `drop`.
class ShardWorkers : public Cutter {
 public:
  // Before any output is made. `data` lasts until the job ends.
  virtual void on_listed(const Comparison& data, bool has_digest_sets) = 0;

  // False leaves the shards to the job after all.
  virtual bool take_on(OutputFolder& output) = 0;

  // In order.
  virtual void drop(size_t input, uint64_t line) = 0;

  // Has `output` adopt a copy of each input.
  virtual void write(OutputFolder& output) = 0;
};

// Like hopsum::find_repeats. `workers` may be null, and otherwise the request must have an output folder.
RepeatTotals find_repeats_with(ShardWorkers* workers, Session& session, const RepeatsRequest& request,
                               DedupListener& listener);

}  // namespace hopsum::dedup
