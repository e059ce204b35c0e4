#pragma once

#include "cli/options.h"
#include "dataset/file_queue.h"
#include "dataset/journal.h"
#include "support/output_file.h"

namespace hopsum::cli {

// Where digests go: standard output, or the file of -o with the journal that lets `-r -o` resume.
class Destination {
 public:
  Destination(const Options& options, Console& console, Session& session, std::shared_ptr<const HashFunction> function);
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;
  ~Destination();

  // Throws if `input` would be written over.
  void check_is_not(const std::string& input);

  // Whether a file met in a walk is this run's own output.
  bool is_own(const WalkEntry& entry) const { return own_ && own_->is(entry, session_.storage()); }

  const std::string& path() const { return file_->path(); }  // with -o

  bool resumes() const { return journal_ && options_.resume; }

  // These do nothing without a journal. Places come in rising order.
  std::optional<HashOutput> recall(const Journal::Place& place, const FileVersion& now);
  void remember(const Journal::Place& place, FileOutcome& outcome);

  // From this size, a file is worth hashing so that even part of it is not lost.
  uint64_t resumable_size() const;
  FileOutcome hash_resumably(const FileRequest& request);

  void flush();

  // Gives the file its name, unless an input failed.
  void commit();

 private:
  const Options& options_;
  Console& console_;
  Session& session_;
  std::shared_ptr<const HashFunction> function_;
  std::optional<OutputFile> file_;
  std::optional<WorkFile> journal_file_, large_file_map_;
  std::optional<Journal> journal_;
  std::optional<OwnFile> own_;
  uint64_t recalled_ = 0;
};

// Every file that the command line names to be read.
std::vector<std::string> named_inputs(const Options& options);

// Throws if --resume alone would replace what is finished.
bool may_replace(const Options& options, const std::string& output);

}  // namespace hopsum::cli
