#pragma once

#include "dataset/file_batch.h"
#include "dataset/hash_function.h"

namespace hopsum {

struct FileRequest {
  std::string path = {};  // "-" is standard input, unless a walk found it
  Naming naming = Naming::kGiven;
  std::shared_ptr<const HashFunction> function = {};  // null for an entry that only keeps its place in the order
  std::function<void(const std::string& path, FileOutcome&)> done = {};
};

// A FileBatch of named files, that reports on them in order, on the thread that adds them.
class FileQueue {
 public:
  struct Options {
    Caching caching = Caching::kAuto;
    // Called before a wait that may be long, with all earlier files reported.
    std::function<void()> before_waiting = {};
    // Files of at least this size go to `hash_in_turn`, once all earlier ones have been reported.
    uint64_t in_turn_size = UINT64_MAX;
    std::function<HashOutput(const std::shared_ptr<File>&, const HashFunction&)> hash_in_turn = {};
  };

  FileQueue(Engine& engine, Options options) : engine_(engine), options_(std::move(options)) {}
  FileQueue(const FileQueue&) = delete;
  FileQueue& operator=(const FileQueue&) = delete;
  ~FileQueue();

  void add(FileRequest request);

  // Runs `action` when all files added before have been reported.
  void then(std::function<void()> action);

  void finish();

 private:
  class Entry;

  void report_all_but(size_t count);
  void wait_for(Entry& entry);
  void hash_here(Entry& entry);

  Engine& engine_;
  const Options options_;
  const std::shared_ptr<FileBatch> batch_ = std::make_shared<FileBatch>(engine_);
  std::deque<std::shared_ptr<Entry>> entries_;
  std::vector<std::shared_ptr<FileBatch::Member>> gathered_;
  size_t added_since_report_ = 0;
  std::chrono::steady_clock::time_point last_notice_ = std::chrono::steady_clock::now();
};

}  // namespace hopsum
