#pragma once

#include "hopsum/operation.h"

namespace hopsum {

// Joins consecutive runs that are on the same GPU, even if they are not adjacent in its memory. Their short messages
// can then share slices.
std::vector<MessageRun> join_resident_runs(std::vector<MessageRun> runs);

}  // namespace hopsum
