#pragma once

#include "common/children.h"
#include "product/results.h"

namespace hopsum::bench {

class Bench;

// The one file that the sections share: the user's, or one of random data. Making this puts it in the page cache.
class TestFile {
 public:
  explicit TestFile(Bench& bench);

  std::string path;
  uint64_t size = 0;
  Bytes digest;
  Ceiling reading, on_cores, on_any_backend;

 private:
  Workspace workspace_;
};

}  // namespace hopsum::bench
