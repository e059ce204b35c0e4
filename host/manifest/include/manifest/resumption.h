#pragma once

#include "manifest/journal.h"
#include "manifest/writer.h"

namespace hopsum {

// Keeps what a killed job needs to go on with its manifest: a journal of the finished files, and a map of the large
// file that is under way. Unless the job `can_resume` and writes to a file, it keeps nothing.
class Resumption {
 public:
  struct Settings {
    const std::vector<std::string>& paths;
    std::shared_ptr<const HashFunction> function;
    Caching caching;
    bool can_resume, resumes;
  };

  Resumption(Session& session, ManifestWriter& writer, Tally& tally, Settings settings);

  bool resumes() const { return journal_ && settings_.resumes; }

  // Throws if `input` is the manifest, or a file that is kept for it.
  void check_is_not(const std::string& input);

  // For the job's queue, which then hands over the large files.
  FileQueue::Options queue_options();

  // Places come in rising order.
  std::optional<HashOutput> recall(const Journal::Place& place, const Version& now);
  void remember(const Journal::Place& place, FileOutcome& outcome);

  // Once all files have been hashed. True if a later run could go on from here.
  bool end_hashing();

  // Once the manifest has its name.
  void discard();

 private:
  FileOutcome hash_with_saved_leaves(const FileRequest& request);

  Session& session_;
  ManifestWriter& writer_;
  Tally& tally_;
  const Settings settings_;
  std::optional<WorkFile> journal_file_, large_file_map_;
  std::optional<Journal> journal_;
  uint64_t recalled_ = 0;
};

}  // namespace hopsum
