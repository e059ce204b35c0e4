// The file in which repairs save what they overwrite. docs/formats.md has the format.
#pragma once

#include <mutex>

#include "hopsum/repair.h"
#include "support/records.h"

namespace hopsum::mend {

// A repair only ever adds to it. Only an undo takes away, once it has put the bytes back. Errors name the file.
class SavedFile {
 public:
  enum Kind : uint32_t { kImageRun = 1, kPlan, kPiece, kFolderRun, kMadeFolder, kReplacedFile, kEnd };

  struct Record {
    Kind kind;
    Bytes payload;
  };

  struct Run {
    uint64_t offset, end;
    RecordReader start;
    bool has_saved = false, has_ended = false, has_matched = false;
  };

  // It is the file for `usual_base`, unless the request chooses another folder. It is made when it is first needed, and
  // is no more open than `target`.
  SavedFile(const RepairRequest& request, const std::string& usual_base, std::string target);

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_.get(); }

  // A repair is made of runs, up to the first after which the target matched.
  std::span<const Run> last_repair() const;
  std::span<const Run> unfinished_repair() const;

  // Gives each sound record, and the offset at which its payload ends. False if a damaged one came before any of them.
  bool read(const Run& run, const std::function<void(Kind, Unpacker, uint64_t end)>& take) const;

  // The first records of this run. They are written only if the run comes to write anything.
  void prepare_run(std::vector<Record> head) { head_ = std::move(head); }

  // These are thread-safe. What was appended is safe to overwrite only after `sync`.
  void append(Kind kind, ByteView payload);
  void sync();

  // Says whether this run saved anything.
  bool end_run(bool has_matched);

  // Removes the run that starts there, and all later ones.
  void cut_off(uint64_t offset);

 private:
  void open_and_lock(int flags);
  uint64_t find_runs();
  void write(const std::function<void()>& step);

  const std::string path_, target_;
  const bool is_read_only_;
  Descriptor descriptor_;
  std::vector<Run> runs_;
  bool has_strays_ = false;  // something is saved before the first run, since the start of its own is damaged

  std::mutex mutex_;  // guards all below
  std::vector<Record> head_;
  std::optional<RecordWriter> writer_;
  bool has_begun_ = false, has_saved_ = false;
};

}  // namespace hopsum::mend
