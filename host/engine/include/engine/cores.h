#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace hopsum {

// The cores that this process may use: its affinity mask, capped by its cgroup's quota.
unsigned available_cores();

// The folders under `mount` of every cgroup that limits a process for `controller`. `membership` is as
// /proc/self/cgroup.
std::vector<std::filesystem::path> cgroups_of(const std::string& controller, const std::filesystem::path& membership,
                                              const std::filesystem::path& mount);

// The tightest CPU quota of those groups, in cores.
std::optional<double> cgroup_quota(const std::filesystem::path& membership, const std::filesystem::path& mount);

}  // namespace hopsum
