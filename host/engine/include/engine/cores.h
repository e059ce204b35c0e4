#pragma once

#include <filesystem>
#include <optional>

namespace hopsum {

// The cores that this process may use: its affinity mask, capped by its cgroup's quota.
unsigned available_cores();

// The tightest CPU quota, in cores, of the groups that `membership` (as /proc/self/cgroup) lists under `mount`.
std::optional<double> cgroup_quota(const std::filesystem::path& membership, const std::filesystem::path& mount);

}  // namespace hopsum
