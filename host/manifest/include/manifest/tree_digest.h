#pragma once

#include "storage/file_queue.h"

namespace hopsum {

// One digest for a folder, from its files' digests and its links' targets. docs/formats.md defines it.
class TreeDigest {
 public:
  // Throws for Koala.
  explicit TreeDigest(std::shared_ptr<const HashFunction> function);

  using OnFailure = std::function<void(const std::string& path, const Error&)>;

  // Takes a walk's files and links, through `queue`, which must finish before this does.
  void add(const WalkEntry& entry, FileQueue& queue, const OnFailure& on_failure);
  bool is_empty() const { return is_empty_; }

  HashOutput finish();

  // What to hash each file with: a short output must not weaken the whole.
  const std::shared_ptr<const HashFunction>& file_function() const { return file_function_; }

 private:
  void absorb(char kind, std::string_view relative, ByteView value);

  std::shared_ptr<const HashFunction> function_, file_function_;
  Hasher listing_;
  uint64_t size_ = 0;
  Usage usage_;
  bool is_empty_ = true;
};

}  // namespace hopsum
