#pragma once

#include "dedup/grouping.h"

namespace hopsum::cuda {

// The GPU with the most free memory, for GroupingOptions::open_device. Throws with the reason if there is none.
GroupingDevice open_grouping_device();

}  // namespace hopsum::cuda
