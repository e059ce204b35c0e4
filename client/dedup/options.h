#pragma once

#include "common/shared_options.h"
#include "dedup/cutter.h"

namespace hopsum::cli {

struct DedupOptions : SharedOptions {
  enum class Command { kFind, kEstimate, kIndex, kReclaim };

  Command command = Command::kFind;
  std::vector<std::string> paths, indexes, methods, against;
  std::vector<std::string> fields;  // sorted, so that their order on the command line changes no digest
  std::optional<std::string> output, output_dir, removed, save_digests, temp_dir;
  std::string bad_rows = "fail";
  std::optional<uint64_t> memory;
  uint64_t block_size = uint64_t{64} << 10, chunk_size = uint64_t{64} << 10;
  bool json = false, fdupes = false, empty = false, folders = false, lines = false, records = false, list = false;
  bool drop_absent = false, allow_absent_fields = false, quiet = false, dry_run = false;
};

// Where the program should end instead of going on, gives its exit status.
std::optional<int> read_options(int argc, char** argv, DedupOptions& options);

}  // namespace hopsum::cli
