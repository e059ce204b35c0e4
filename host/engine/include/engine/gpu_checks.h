// How a GPU earns trust, and keeps it. Each check throws with what went wrong.
#pragma once

#include "hopsum/device.h"

namespace hopsum {

// `staging` is the queue's.
void self_test(DeviceQueue& queue, MutableBytes staging);

using Download = std::function<ByteView(std::span<const ByteView> pieces)>;

// Recomputes a random `share` of a device's results on the CPU, and at least eight of them with the last.
void verify_sample(const Parameters& parameters, bool are_leaves, std::span<const Segment> input, ByteView output,
                   double share, const Download& download);

}  // namespace hopsum
