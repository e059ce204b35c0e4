// The digest of a changed image, from its old leaf map and the changed bytes alone.
#pragma once

#include "image/map_reuse.h"
#include "support/work_file.h"

namespace hopsum {

// Reads only what `plan` does not reuse from `base`. The new map goes to `map`, unless that is null.
HashOutput update_digest(Image& image, const Parameters& parameters, const LeafMap& base, const Reuse& plan,
                         WorkFile* map, const std::function<void(uint64_t bytes)>& on_reused = {});

}  // namespace hopsum
