// The digest of a changed image, from its old leaf map and the changed bytes alone.
#pragma once

#include "image/map_check.h"
#include "support/work_file.h"

namespace hopsum {

struct UpdatedDigest {
  HashOutput digest;
  uint64_t reused_bytes = 0;   // taken from the map on trust
  uint64_t sampled_bytes = 0;  // of those, read all the same
};

// What a qcow2 overlay holds. Throws unless `base` is the map of its backing file, as that is now and as a guest sees
// it.
std::vector<ByteRange> changes_in_overlay(Image& image, const LeafMap& base);

// Reads the chunks that overlap `changed`, which is in order, the first chunk, and all from the old last one on.
// Throws if a random sample of the others differs from the map. The new map goes to `map`, unless that is null.
UpdatedDigest update_digest(Image& image, const Parameters& parameters, const LeafMap& base,
                            const std::vector<ByteRange>& changed, WorkFile* map,
                            const std::function<void(uint64_t bytes)>& on_reused = {});

}  // namespace hopsum
