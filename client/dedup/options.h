#pragma once

#include "common/session.h"

namespace hopsum::cli {

struct DedupOptions : SharedOptions {
  enum class Command { kFind, kEstimate, kIndex };

  Command command = Command::kFind;
  std::vector<std::string> paths, indexes, methods;
  std::optional<std::string> field, output;
  uint64_t block_size = uint64_t{64} << 10, chunk_size = uint64_t{64} << 10;
  bool json = false, fdupes = false, empty = false, folders = false, lines = false, records = false, list = false;
  bool drop_absent = false;
};

// Where the program should end instead of going on, gives its exit status.
std::optional<int> read_options(int argc, char** argv, DedupOptions& options);

}  // namespace hopsum::cli
