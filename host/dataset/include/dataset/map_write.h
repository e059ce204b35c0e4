#pragma once

#include "dataset/image.h"
#include "support/output_file.h"

namespace hopsum {

struct MapWriteOptions {
  bool resume = false;
  // Hears where a resumed run goes on from, or why it starts over.
  std::function<void(uint64_t offset, const std::string& why_over)> on_resume = {};
};

// Hashes `image` with a tree function, and writes its leaf map to `map` in the same pass.
// To resume, `map` holds what an earlier run wrote; it throws if that is something else.
HashOutput hash_with_map(Image& image, const Parameters& parameters, WorkFile& map, const MapWriteOptions& options);

}  // namespace hopsum
