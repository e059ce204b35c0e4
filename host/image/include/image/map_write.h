#pragma once

#include "image/image.h"
#include "support/output_file.h"

namespace hopsum {

// The header of a map that is begun now. It may wait a moment, so that a file which was just written counts as settled.
MapHeader begin_map(const Image& image, const Parameters& parameters);

struct MapWriteOptions {
  bool resume = false;
  // Hears where a resumed run goes on from, or why it starts over.
  std::function<void(uint64_t offset, const std::string& why_over)> on_resume = {};
  bool shows_every_write = true;  // as `watch_writes` below says
  // Hears, on any thread, where in the message the leaves so far end. If it throws, they are all saved.
  std::function<void(uint64_t end)> on_leaves = {};
};

// Before a run that may be resumed, or that resumes. False if the file could change and keep its version.
bool watch_writes(const Image& image, const std::string& path, Storage& storage);

// The message that tells the user where a run resumed, or why it started over.
std::string resume_note(const std::string& name, uint64_t offset, const std::string& why_over);

// Hashes `image` with a tree function, and writes its leaf map to `map` in the same pass.
// To resume, `map` holds what an earlier run wrote; it throws if that is something else.
HashOutput hash_with_map(Image& image, const Parameters& parameters, WorkFile& map, const MapWriteOptions& options);

}  // namespace hopsum
