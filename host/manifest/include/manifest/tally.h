#pragma once

#include "manifest/inventory.h"
#include "storage/walker.h"

namespace hopsum {

// Passes a job's events on to its listener, and keeps the totals.
class Tally {
 public:
  // In an update, a difference is no failure.
  explicit Tally(ManifestListener& listener, bool differences_fail = true)
      : listener(listener), differences_fail_(differences_fail) {}

  void add(const Finding& finding);
  void add(const Comparison& comparison);
  void count_file(uint64_t size);
  void count_proof(std::span<const OutputPart> digests);  // that a file matched

  // Whether files were compared, and none was found again under any name.
  bool has_only_mismatches() const;

  void fail(const std::string& name, const Error& error);
  void note(const std::string& message, std::string_view remedy = {}) { listener.on_note(message, remedy); }
  void note(const Error& error) { note(error.what(), error.remedy()); }

  // Reports what `work` throws, so that one list or checkpoint that fails does not stop the rest.
  void attempt(const std::function<void()>& work);

  ManifestListener& listener;
  Totals totals;

 private:
  const bool differences_fail_;
};

// Watches a walk, in order to say why it found nothing to hash.
class EmptyWalk {
 public:
  EmptyWalk(const Filter& filter, bool takes_links) : has_filter_(!filter.is_empty()), takes_links_(takes_links) {}

  void note(const WalkEntry& entry);

  // Nothing if it found something.
  std::optional<Error> failure() const;

 private:
  const bool has_filter_, takes_links_;
  bool has_found_ = false, has_filtered_ = false, has_skipped_ = false, is_prefix_ = false;
};

}  // namespace hopsum
