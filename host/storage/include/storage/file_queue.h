#pragma once

#include "storage/file_batch.h"
#include "storage/hash_function.h"
#include "storage/walker.h"

namespace hopsum {

struct FileRequest {
  using Done = std::function<void(const std::string& path, FileOutcome&)>;

  std::string path = {};  // "-" is standard input, unless a walk found it
  NameOrigin origin = NameOrigin::kGiven;
  std::shared_ptr<const HashFunction> function = {};  // null for an entry that only keeps its place in the order
  Done done = {};
  Version version = {};                      // if it is known
  std::shared_ptr<FileOutcome> hashed = {};  // if a walk has done that, all but for the key

  // The digest will only be compared, which would show a missing end. So a reply need not say where it ends.
  bool has_expected_digest = false;

  static FileRequest of(const WalkEntry& entry, std::shared_ptr<const HashFunction> function, Done done) {
    return {entry.path, entry.origin(), std::move(function), std::move(done), entry.version, entry.hashed};
  }
};

// Hashes many named files at once, and reports on them in order, on the thread that adds them.
class FileQueue {
 public:
  struct Options {
    Caching caching = Caching::kAuto;
    // Called before a wait that may be long, with all earlier files reported.
    std::function<void()> before_waiting = {};
    // Files of at least this size go to `hash_in_turn`, once all earlier ones have been reported.
    uint64_t in_turn_size = UINT64_MAX;
    std::function<FileOutcome(const FileRequest&)> hash_in_turn = {};
    // Hears, on any thread, of more bytes of a large file on this machine. It may throw to fail the file.
    std::function<void(uint64_t bytes)> on_progress = {};
    // For versions that a later run will trust: each is as WriteWatch gives it.
    bool watches_writes = false;
  };

  FileQueue() = default;
  FileQueue(const FileQueue&) = delete;
  FileQueue& operator=(const FileQueue&) = delete;
  virtual ~FileQueue() = default;

  virtual void add(FileRequest request) = 0;

  // Runs `action` when all files added before have been reported.
  void then(std::function<void()> action) {
    add({.done = [action = std::move(action)](const std::string& /*path*/, FileOutcome& /*outcome*/) { action(); }});
  }

  virtual void finish() = 0;
};

}  // namespace hopsum
