#include "dedup/corpus/memory_limit.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "engine/cores.h"

namespace hopsum::dedup {

uint64_t memory_limit(const std::filesystem::path& membership, const std::filesystem::path& mount) {
  uint64_t least = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) least = std::min<uint64_t>(least, limit.rlim_cur);
  }
  for (const std::filesystem::path& group : cgroups_of("memory", membership, mount)) {
    // The names in versions 2 and 1. No limit is written as "max", which fails to parse.
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (uint64_t limit = 0; std::ifstream(group / name) >> limit) least = std::min(least, limit);
    }
  }
  return least;
}

}  // namespace hopsum::dedup
