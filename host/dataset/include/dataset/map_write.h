#pragma once

#include "hopsum/engine.h"
#include "input/file.h"
#include "support/output_file.h"

namespace hopsum {

struct MapWriteOptions {
  bool resume = false;
  // Hears where a resumed run goes on from, or why it starts over.
  std::function<void(uint64_t offset, const std::string& why_over)> on_resume = {};
};

// Hashes `file` with a tree function, and writes its leaf map to `map` in the same pass.
// To resume, `map` holds what an earlier run wrote; it throws if that is something else.
HashOutput hash_with_map(const std::shared_ptr<File>& file, Engine& engine, const Parameters& parameters, WorkFile& map,
                         const MapWriteOptions& options);

}  // namespace hopsum
