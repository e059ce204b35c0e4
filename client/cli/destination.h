#pragma once

#include <set>

#include "cli/options.h"
#include "dataset/file_queue.h"
#include "dataset/journal.h"

namespace hopsum::cli {

// Where digests go: standard output, or the file of -o with the journal that lets `-r -o` resume.
class Destination {
 public:
  Destination(const Options& options, Console& console, std::shared_ptr<const HashFunction> function);
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;
  ~Destination();

  // Throws if `input` would be written over.
  void check_is_not(const std::string& input);

  // Whether a file met in a walk is this run's own output or work.
  bool is_own(const std::string& path) const;

  bool is_own_work(const std::string& path) const {
    return is_own(path) && (!file_ || FileId::of(path) != FileId::of(file_->path()));
  }

  // These do nothing without a journal. Places come in rising order.
  std::optional<HashOutput> recall(const Journal::Place& place);
  void remember(const Journal::Place& place, FileOutcome& outcome);

  // From this size, a file is worth hashing so that even part of it is not lost.
  uint64_t resumable_size() const;
  HashOutput hash_resumably(const std::shared_ptr<File>& file, const HashFunction& function, Engine& engine);

  void flush();

  // Gives the file its name, unless an input failed.
  void commit();

 private:
  void own(const std::string& path);

  const Options& options_;
  Console& console_;
  std::shared_ptr<const HashFunction> function_;
  std::optional<OutputFile> file_;
  std::optional<Journal> journal_;
  std::optional<WorkFile> large_file_map_;
  std::set<std::string, std::less<>> own_names_;
  std::set<FileId> own_files_;
  uint64_t recalled_ = 0;
};

// Throws if the key file, the customization or any input that is named would be written over.
void check_named_inputs(const Options& options, OutputFile& output);

}  // namespace hopsum::cli
