#pragma once

#include "hopsum/device.h"
#include "keccakp_kernel.h"

namespace hopsum::cuda {

// On the calling thread's current device.
std::unique_ptr<DeviceQueue> make_queue(MutableBytes staging, LeafKernel leaf_kernel);

}  // namespace hopsum::cuda
