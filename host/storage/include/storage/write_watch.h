#pragma once

#include <map>
#include <mutex>

#include "input/file.h"

namespace hopsum {

// A write through a shared mapping changes a file's times only if it is to a clean page. So before a version may stand
// for a file's content in a later run, the file's dirty pages must be flushed. Thread-safe.
class WriteWatch {
 public:
  // Call it before the file is read. The result is its version, which is untrusted unless its next write will show.
  Version watch(const Opened& file);

 private:
  struct FileSystemState {
    bool flushes_each_file = false;
    int64_t flushed_ns = 0;  // otherwise, when all of it was flushed; 0 if that does not help
  };

  FileSystemState state_of(int descriptor, uint64_t device);

  std::mutex mutex_;                            // guards the one below
  std::map<uint64_t, FileSystemState> states_;  // by device
};

}  // namespace hopsum
