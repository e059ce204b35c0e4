#pragma once

#include "hopsum/algorithm.h"
#include "product/results.h"

namespace hopsum::bench {

// The first GPU's rate on leaves, if every cycle at its top clock went to the round's logic and shifts. This is the
// only ceiling that is computed and not measured. A kernel that rotates on the multiplier can beat it. It needs a GPU.
Ceiling logic_units_limit(const Algorithm& algorithm);

}  // namespace hopsum::bench
