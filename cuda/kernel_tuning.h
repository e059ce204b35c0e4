#pragma once

#include <string>

#include "keccakp_kernel.h"

namespace hopsum::cuda {

// Times each way to hash aligned leaves on the current device, for a few milliseconds in all.
LeafKernel fastest_leaf_kernel();

std::string describe(LeafKernel kernel);

}  // namespace hopsum::cuda
