// Has equal files share their storage. The kernel compares the bytes itself, so no file's content can change.
#pragma once

#include "dedup/files/find.h"

struct file_dedupe_range;

namespace hopsum::dedup {

// ioctl(source, FIDEDUPERANGE, range), for which a test may stand in.
using DedupeCall = std::function<int(int source, file_dedupe_range& range)>;
int call_dedupe(int source, file_dedupe_range& range);

// Reports each file system that cannot share storage, and takes its files out of the scan. It reads no file.
void keep_files_that_can_share(Scan& scanned, const Context& context, const DedupeCall& call = call_dedupe);

// Shares the first `size` bytes, in as many calls as it takes. False if the two are on different file systems. Throws
// if they differ or the kernel refuses, and what was shared until then stays so.
bool share_storage(int source, int target, uint64_t size, const DedupeCall& call = call_dedupe);

struct Reclaimed {
  const std::string &path, &source;
  uint64_t bytes;  // that lay apart before and now do not, by the file system's own map
};

// `sets` were found in `scanned`. Files that share everything already are passed over.
void reclaim(const Scan& scanned, const std::vector<DuplicateSet>& sets, const Context& context, bool is_dry_run,
             const std::function<void(const Reclaimed&)>& report);

}  // namespace hopsum::dedup
