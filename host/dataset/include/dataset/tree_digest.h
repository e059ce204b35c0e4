#pragma once

#include "dataset/hash_function.h"

namespace hopsum {

// One digest for a folder, from its files' digests and its links' targets. docs/formats.md defines it.
class TreeDigest {
 public:
  // Throws for Koala.
  explicit TreeDigest(std::shared_ptr<const HashFunction> function);

  // In the byte order of the paths.
  void add_file(std::string_view relative, const HashOutput& digest);
  void add_link(std::string_view relative, std::string_view target) { add('l', relative, bytes_of(target)); }

  HashOutput finish();

  // What to hash each file with: a short output must not weaken the whole.
  const std::shared_ptr<const HashFunction>& file_function() const { return file_function_; }

 private:
  void add(char kind, std::string_view relative, ByteView value);

  std::shared_ptr<const HashFunction> function_, file_function_;
  Hasher listing_;
  uint64_t size_ = 0;
  Usage usage_;
};

}  // namespace hopsum
