#pragma once

#include "common/session.h"
#include "dataset/hash_function.h"
#include "dataset/map_check.h"

namespace hopsum::cli {

struct Options : SharedOptions {
  std::vector<std::string> inputs;
  std::optional<uint64_t> length;
  std::optional<std::string> domain, key_file, files_from, output, audit, expect, write_map, check_map, range;
  bool no_names = false, raw = false, tag = false, zero = false, json = false, binary = false;
  bool recursive = false, tree = false, tensors = false, direct = false, resume = false, force = false;
  bool check = false, compare = false, quiet = false, status = false, ignore_missing = false;
  std::optional<std::string> image, base_map, changed;
  std::vector<std::string> allowed_backing;
  std::optional<bool> progress;
  bool update = false, drop_absent = false;
  bool sha256 = false;  // and then `algorithm` is empty
  bool devices = false, self_test = false;

  Caching caching() const { return direct ? Caching::kDirect : Caching::kAuto; }

  // These throw UsageError.
  std::shared_ptr<const HashFunction> function() const;
  ByteRange byte_range() const;
  ImageView view() const;
};

// Where the program should end instead of going on, gives its exit status.
std::optional<int> read_options(int argc, char** argv, Options& options);

}  // namespace hopsum::cli
