#include "engine/cores.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

namespace hopsum {
namespace {

std::optional<double> quota_of(const std::filesystem::path& group) {
  double quota = 0, period = 0;
  // Version 2 writes "max" for no limit, which fails to parse; version 1 writes -1.
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::vector<std::filesystem::path> cgroups_of(const std::string& controller, const std::filesystem::path& membership,
                                              const std::filesystem::path& mount) {
  std::vector<std::filesystem::path> groups;
  std::ifstream lines(membership);
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (!controllers.empty() && (',' + controllers + ',').find(',' + controller + ',') == std::string::npos) continue;
    groups.push_back(mount / controllers);
    for (const auto& name : std::filesystem::path(path).relative_path()) groups.push_back(groups.back() / name);
  }
  return groups;
}

std::optional<double> cgroup_quota(const std::filesystem::path& membership, const std::filesystem::path& mount) {
  std::optional<double> tightest;
  for (const std::filesystem::path& group : cgroups_of("cpu", membership, mount)) {
    const std::optional<double> quota = quota_of(group);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

unsigned available_cores() {
  cpu_set_t mask;
  unsigned cores =
      sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : std::thread::hardware_concurrency();
  if (const std::optional<double> quota = cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup")) {
    cores = std::min(cores, static_cast<unsigned>(std::ceil(*quota)));
  }
  return std::max(cores, 1U);
}

}  // namespace hopsum
