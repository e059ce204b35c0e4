#pragma once

#include "manifest/scrub_state.h"

namespace hopsum {

// Finds the sizes that no run has seen yet, and keeps a run within its share of the bytes.
class ScrubShare {
 public:
  ScrubShare(Session& session, ScrubList& list, ScrubState& state);

  // Even an empty file takes some reading.
  static uint64_t cost_of(const ScrubMark& file) {
    return file.size == ScrubMark::kUnknownSize ? 0 : file.size + kPageSize;
  }

  // Looks up the first of these files, unless its size is known, together with some of those that follow.
  void measure_first(std::span<ScrubFile* const> files);

  // Looks up some of the first that were absent. One that is back is no longer failing. Returns the rest.
  std::span<ScrubFile* const> look_for_absent(std::span<ScrubFile* const> files);

  void resize(ScrubMark& file, uint64_t size);

  // How much of `percent` of all the costs is left, up to `wanted`. It looks up only as many sizes as it takes to tell,
  // so that the first read need not wait for all of them, and none once `is_late`.
  uint64_t left_of(double percent, uint64_t wanted, const std::function<bool()>& is_late);

  uint64_t spent = 0;

 private:
  static bool lacks_size(const ScrubFile& file) { return file.size == ScrubMark::kUnknownSize && !file.is_measured; }
  void look_up(const std::vector<ScrubFile*>& files);

  Session& session_;
  ScrubList& list_;
  ScrubState& state_;
  uint64_t known_cost_ = 0;
  size_t next_ = 0;  // all files before this one in the list have been looked at
};

}  // namespace hopsum
