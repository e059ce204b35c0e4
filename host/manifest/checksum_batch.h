#pragma once

#include "storage/storage.h"
#include "storage/stored_checksums.h"

namespace hopsum {

// How a store worked out one checksum.
struct ChecksumRecipe {
  ChecksumFunction function;
  std::vector<uint64_t> part_sizes = {};  // empty for a checksum of the whole

  bool operator==(const ChecksumRecipe&) const = default;
};

// Gives files the checksums that a store would. Each part is a message of its own, so one file can fill the SIMD lanes.
class ChecksumBatch {
 public:
  struct Request {
    std::string path;
    NameOrigin origin;
    uint64_t size;  // the file fails if it has another
    ChecksumRecipe recipe;

    // Called on one of the engine's threads. It must not throw.
    std::function<void(std::optional<Error> error, Bytes value)> done;
  };

  ChecksumBatch(Storage& storage, Caching caching) : storage_(storage), caching_(caching) {}
  ChecksumBatch(const ChecksumBatch&) = delete;
  ChecksumBatch& operator=(const ChecksumBatch&) = delete;
  ~ChecksumBatch();

  // Any thread may call this. It does not block.
  void add(Request request);

  // Waits for all that has been added.
  void finish();

 private:
  struct Work;
  class Stretch;

  Storage& storage_;
  const Caching caching_;
  const std::shared_ptr<FileBatch> batch_ = std::make_shared<FileBatch>(storage_.engine());
  std::atomic<size_t> unfinished_ = 0;
};

}  // namespace hopsum
