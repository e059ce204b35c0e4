#pragma once

#include <cstdint>
#include <filesystem>

namespace hopsum::dedup {

// The least of the machine's memory, and the limits of this process and of its cgroups.
uint64_t memory_limit(const std::filesystem::path& membership = "/proc/self/cgroup",
                      const std::filesystem::path& mount = "/sys/fs/cgroup");

}  // namespace hopsum::dedup
