// Whether a file that no longer has its listed digest was edited, or is damaged.
#pragma once

#include <deque>

#include "hopsum/manifest.h"
#include "input/version.h"

namespace hopsum {

// A name that the old manifest lists, or that the update found.
struct UpdateEntry {
  // A digest, and the state of the file that it was read from, if that is known.
  struct Content {
    Bytes digest = {};
    std::optional<Version> version = {};
  };

  std::string name;
  Content listed = {};                  // no digest if it is not listed
  std::optional<Content> read = {};     // by this run
  Bytes refused_digest = {};            // an earlier run found this, and reported it instead of taking it
  Status status = Status::kDropped;     // until it is found or kept
  const UpdateEntry* former = nullptr;  // if it is damaged and was renamed, its old entry
  bool is_reported = false;

  bool is_listed() const { return !listed.digest.empty(); }
  bool is_refused() const { return status == Status::kDamaged || status == Status::kUnexplained; }

  // What the new manifest says of it.
  const Content& content() const { return former != nullptr ? former->listed : read && !is_refused() ? *read : listed; }
};

// Gives each entry that was read its status. `manifest` is the old manifest's own version.
void judge_read_entries(std::deque<UpdateEntry>& entries, const Version& manifest);

}  // namespace hopsum
