#pragma once

#include "common/shared_options.h"
#include "hopsum/repair.h"

namespace hopsum::cli {

struct RepairOptions : SharedOptions {
  RepairRequest asked;  // but for what `request` adds
  std::optional<std::string> expect, key_file;
  bool json = false, quiet = false;

  RepairRequest request() const;
};

// Where the program should end instead of going on, gives its exit status.
std::optional<int> read_options(int argc, char** argv, RepairOptions& options);

}  // namespace hopsum::cli
