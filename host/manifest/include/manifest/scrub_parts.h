#pragma once

#include "manifest/scrub_state.h"
#include "storage/file_batch.h"

namespace hopsum {

// Lets a large file be read over several runs. Each of the state's bookmarks has a leaf map of what was read so far.
class ScrubParts {
 public:
  // Whether to stop, with this many bytes read by this run. Any thread may call it.
  using IsSpent = std::function<bool(uint64_t bytes)>;

  struct Part {
    std::optional<FileOutcome> outcome;  // nothing if the file is not finished
    uint64_t begin = 0, end = 0;         // of what this run read
    int64_t begun_at = 0;                // when some run read its first byte
  };

  // After `begin_run`.
  ScrubParts(Session& session, ScrubState& state, ScrubList& list, Tally& tally);

  static bool can_split(const HashFunction& function) {
    return function.unkeyed() && function.unkeyed()->algorithm.is_tree();
  }

  std::optional<ScrubLane> lane_of(const ScrubMark& file) const;

  // The next run starts with this file, from its first byte.
  void set_bookmark(ScrubLane lane, const ScrubMark& file, int64_t now);
  void forget(const ScrubMark& file);

  // Goes on from the file's bookmark, or else takes the lane's. In its turn, a file whose saved part keeps being of no
  // use is read to its end, since it would never be finished otherwise.
  Part read(ScrubLane lane, const ScrubMark& file, const std::string& name, const HashFunction& function, int64_t now,
            const IsSpent& is_spent);

 private:
  Part try_reading(ScrubLane lane, const ScrubMark& file, const std::string& name, const HashFunction& function,
                   int64_t now, const IsSpent& is_spent);
  void empty_map(ScrubLane lane);

  Session& session_;
  ScrubState& state_;
  Tally& tally_;
  std::array<std::optional<WorkFile>, 2> maps_;
};

}  // namespace hopsum
