#pragma once

#include "hopsum/device.h"

namespace hopsum::cuda {

// On the calling thread's current device.
std::unique_ptr<DeviceQueue> make_queue(MutableBytes staging);

}  // namespace hopsum::cuda
