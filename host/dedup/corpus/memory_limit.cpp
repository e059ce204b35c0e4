#include "dedup/corpus/memory_limit.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace hopsum::dedup {

uint64_t memory_limit(const std::filesystem::path& membership, const std::filesystem::path& mount) {
  uint64_t least = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) least = std::min<uint64_t>(least, limit.rlim_cur);
  }
  std::ifstream lines(membership);
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (!controllers.empty() && controllers != "memory") continue;
    const char* name = controllers.empty() ? "memory.max" : "memory.limit_in_bytes";
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      // No limit is written as "max", which fails to parse.
      if (uint64_t limit = 0; std::ifstream(mount / controllers / group / name) >> limit)
        least = std::min(least, limit);
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace hopsum::dedup
