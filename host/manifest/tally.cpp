#include "manifest/tally.h"

#include <algorithm>

#include "support/url.h"

namespace hopsum {

void Tally::add(const Finding& finding) {
  ++totals.findings[static_cast<size_t>(finding.status)];
  if (differences_fail_ && finding.status != Status::kUnchanged) totals.ok = false;
  listener.on_finding(finding);
}

void Tally::add(const Comparison& comparison) {
  totals.findings[static_cast<size_t>(Status::kUnchanged)] += comparison.unchanged;
  for (const Finding& difference : comparison.differences) add(difference);
}

void Tally::count_file(uint64_t size) {
  ++totals.files;
  totals.bytes += size;
}

void Tally::count_proof(std::span<const OutputPart> digests) {
  for (const OutputPart& part : digests) {
    if (std::ranges::count(totals.functions, part.algorithm) == 0) totals.functions.push_back(part.algorithm);
  }
  if (std::ranges::all_of(digests, [](const OutputPart& part) { return part.algorithm.has_collisions; }))
    ++totals.weakly_proved;
}

bool Tally::has_only_mismatches() const {
  return totals.count(Status::kUnchanged) + totals.count(Status::kMoved) == 0 && totals.count(Status::kChanged) > 0;
}

void Tally::fail(const std::string& name, const Error& error) {
  totals.ok = false;
  listener.on_failure(name, error);
}

void Tally::attempt(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.ends_the_job()) throw;
    fail("", error);
  }
}

void EmptyWalk::note(const WalkEntry& entry) {
  using Kind = WalkEntry::Kind;
  has_found_ = has_found_ || entry.kind == Kind::kFile || entry.kind == Kind::kUnreadable ||
               (entry.kind == Kind::kLink && takes_links_);
  is_prefix_ = is_url(entry.path);
  has_skipped_ = has_skipped_ || entry.kind == Kind::kSpecial || entry.kind == Kind::kLink;
  has_filtered_ = has_filtered_ || (entry.kind == Kind::kFiltered && has_filter_);
}

std::optional<Error> EmptyWalk::failure() const {
  if (has_found_) return std::nullopt;
  if (has_filtered_)
    return Error(ErrorKind::kNotFound, "nothing was hashed: the patterns leave no file in it", remedy::kFilter);
  if (is_prefix_) return Error(ErrorKind::kNotFound, "nothing was hashed: the bucket has no files under this prefix");
  return Error(ErrorKind::kNotFound, has_skipped_ ? "nothing was hashed: it has no regular file"
                                                  : "nothing was hashed: it has no files; is its drive mounted?");
}

}  // namespace hopsum
