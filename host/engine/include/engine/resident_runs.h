#pragma once

#include "hopsum/operation.h"

namespace hopsum {

// Makes one run of the neighbours in the list that lie on the same GPU, wherever they are in its memory. Their short
// messages can then share slices.
std::vector<MessageRun> join_resident_runs(std::vector<MessageRun> runs);

}  // namespace hopsum
