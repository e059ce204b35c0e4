// Known-answer tests. Each throws with what went wrong.
#pragma once

#include "hopsum/device.h"
#include "hopsum/hasher.h"

namespace hopsum {

inline constexpr size_t kSelfTestStagingSize = size_t{128} << 10;

void self_test(const CpuKernel& kernel);

// `staging` is the queue's, and at least kSelfTestStagingSize long.
void self_test(DeviceQueue& queue, MutableBytes staging);

// Recomputes a random `share` of a device's results on the CPU, and at least eight of them with the last.
// `lengths` is empty if `input` is leaves.
void verify_sample(const Parameters& parameters, ByteView input, std::span<const uint32_t> lengths, ByteView output,
                   double share);

}  // namespace hopsum
