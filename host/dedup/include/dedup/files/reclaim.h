// The kernel's call that has equal files share their storage.
#pragma once

#include <cstdint>
#include <functional>

struct file_dedupe_range;

namespace hopsum::dedup {

// ioctl(source, FIDEDUPERANGE, range), for which a test may stand in.
using DedupeCall = std::function<int(int source, file_dedupe_range& range)>;

// Shares the first `size` bytes, in as many calls as it takes. False if the two are on different file systems. Throws
// if they differ or the kernel refuses, and what was shared until then stays so.
bool share_storage(int source, int target, uint64_t size, const DedupeCall& call);

}  // namespace hopsum::dedup
