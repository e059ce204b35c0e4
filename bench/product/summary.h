// The one screen: a row for each job, and a verdict.
#pragma once

#include "product/results.h"

namespace hopsum::bench {

// A job's figure, beside its fastest peer or else its limit.
struct Headline {
  std::string job;
  const Row* row;
  Ceiling against;
};

// Returns a headline for each job that was measured.
std::vector<Headline> headlines_of(const Results& results);

// A sentence for each finding. If the figures cannot be trusted, one sentence that says why.
std::vector<std::string> verdict_of(const Results& results);

}  // namespace hopsum::bench
