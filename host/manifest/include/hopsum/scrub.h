// Checks a manifest's files in turns, over many runs.
#pragma once

#include "hopsum/manifest.h"

namespace hopsum {

// Any thread may call these.
struct ScrubClock {
  std::function<std::chrono::steady_clock::time_point()> steady = std::chrono::steady_clock::now;
  std::function<std::chrono::system_clock::time_point()> date = std::chrono::system_clock::now;
};

struct ScrubRequest {
  std::string manifest;                   // any list, bag or cache that `check_manifests` takes
  std::optional<std::string> state = {};  // the record of what was checked; by default it is beside the manifest

  // The run ends at whichever of these comes first. The share is of the files' bytes.
  std::optional<std::chrono::duration<double>> time = {};
  std::optional<double> share_percent = {};

  bool zero_terminated = false;
  FunctionChoice function = {};
  ScrubClock clock = {};
};

// It is `ok` if nothing is known to be wrong. That says nothing of the files that this run did not reach.
struct ScrubTotals : Totals {
  uint64_t listed = 0;
  uint64_t checked = 0;        // got a verdict in this run
  uint64_t failed = 0;         // in this run, or in an earlier one with no pass since
  uint64_t never_checked = 0;  // these have neither passed nor failed
  bool is_complete = false;    // this run checked every file, from its first byte

  // Of the files that have passed and not failed since. Nothing if there is none, or if its date is in the future.
  std::optional<std::chrono::seconds> oldest_age = {};

  // All that in one line, for people.
  std::string summary() const;
};

// Checks the files that failed before, and then those that passed longest ago. It bypasses the page cache where it can.
// Throws if it cannot save its record.
ScrubTotals scrub_manifest(Session& session, const ScrubRequest& request, ManifestListener& listener);

}  // namespace hopsum
