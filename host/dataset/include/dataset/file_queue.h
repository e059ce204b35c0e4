#pragma once

#include <deque>

#include "dataset/hash_function.h"

namespace hopsum {

struct FileOutcome {
  std::optional<Error> error;
  HashOutput digest;
  FileVersion version;

  // For a digest that is to stand for `version`.
  void require_stated_size() {
    if (!error && digest.size != version.size) error = Error(ErrorKind::kIo, "its stated size is wrong");
  }
};

struct FileRequest {
  std::string path = {};  // "-" is standard input, unless it was met in a walk
  bool found_by_walk = false;
  std::shared_ptr<const HashFunction> function = {};  // null for an entry that only keeps its place in the order
  std::function<void(const std::string& path, FileOutcome&)> done = {};
};

// Hashes many files at once, and reports on them in order, on the thread that adds them.
// Small files share SIMD lanes and GPU batches, middling ones run side by side, and a large one has all the cores.
class FileQueue {
 public:
  struct Options {
    Caching caching = Caching::kCached;
    // Hashes a file that goes alone, instead of the function's own way.
    std::function<HashOutput(const std::shared_ptr<File>&, const HashFunction&)> hash_alone = {};
    // Called before anything that may take long, with all earlier files reported.
    std::function<void()> before_waiting = {};
  };

  FileQueue(Executor& executor, Options options) : executor_(executor), options_(std::move(options)) {}
  FileQueue(const FileQueue&) = delete;
  FileQueue& operator=(const FileQueue&) = delete;
  ~FileQueue();

  void add(FileRequest request);

  // Runs `action` when all files added before have been reported.
  void then(std::function<void()> action);

  void finish();

 private:
  class Group;

  void launch();
  void report_oldest();
  void hash_alone(const FileRequest& request, FileOutcome& outcome);

  Executor& executor_;
  const Options options_;
  std::vector<FileRequest> gathering_;
  std::deque<std::shared_ptr<Group>> groups_;
  std::atomic<int> open_files_ = 0;
};

}  // namespace hopsum
