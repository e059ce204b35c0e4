// Decides which leaves of an old map may stand for a changed image.
#pragma once

#include "hopsum/job.h"
#include "image/map_check.h"

namespace hopsum {

// All offsets are on chunk boundaries.
struct Reuse {
  uint64_t end = 0;                     // from here on, everything is read
  std::vector<ByteRange> changed = {};  // these are read too; they lie between the first chunk and `end`
  uint64_t reused_bytes = 0, sampled_bytes = 0;
  std::optional<uint64_t> emptied_from = {};  // where the map's data starts to be gone, if the image shrank and grew
};

// `listed` is the ranges that are said to have changed, in order. Throws if the image's holes, or a random sample of
// its leaves, show that the rest differs from `base`.
Reuse plan_reuse(Image& image, const LeafMap& base, const std::vector<ByteRange>& listed);

// The ranges that a qcow2 overlay holds. Throws unless `base` is the map of its backing file, as a guest sees that.
std::vector<ByteRange> changes_in_overlay(Image& image, const LeafMap& base, Listener& listener);

}  // namespace hopsum
