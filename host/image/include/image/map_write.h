#pragma once

#include "image/image.h"
#include "support/output_file.h"

namespace hopsum {

// The header of a map that is begun now. It may wait a moment, so that a file which was just written counts as settled.
MapHeader begin_map(const Image& image, const Parameters& parameters);

// Writes the leaves that it is given to a map. Errors name that.
class MapRecorder : public Consumer {
 public:
  explicit MapRecorder(WorkFile& map) : map_(map) {}

  // One of these comes first. The second carries on a map whose sound records end at `offset`.
  void start(const MapHeader& header);
  void carry_on(const Algorithm& algorithm, uint64_t offset);

  void on_chaining_values(ByteView cvs) override;
  void on_zero_leaves(uint64_t count) override;
  void finish(const ImageReport& report);

 private:
  WorkFile& map_;
  std::optional<MapWriter> writer_;
};

struct MapWriteOptions {
  bool resume = false;
  // Hears where a resumed run goes on from, or why it starts over.
  std::function<void(uint64_t offset, const std::string& why_over)> on_resume = {};
  bool shows_every_write = true;  // as `watch_writes` below says
};

// Before a run that may be resumed, or that resumes. False if the file could change and keep its version.
bool watch_writes(const Image& image, const std::string& path, Storage& storage);

// What to tell the user of `on_resume`.
std::string resume_note(const std::string& name, uint64_t offset, const std::string& why_over);

// Hashes `image` with a tree function, and writes its leaf map to `map` in the same pass.
// To resume, `map` holds what an earlier run wrote; it throws if that is something else.
HashOutput hash_with_map(Image& image, const Parameters& parameters, WorkFile& map, const MapWriteOptions& options);

}  // namespace hopsum
