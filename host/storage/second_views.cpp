#include "storage/second_views.h"

#include <algorithm>
#include <array>

namespace hopsum {
namespace {

// An overlay may put the layer's number in the high bits.
uint32_t low_inode_of(const Version& version) { return static_cast<uint32_t>(version.stamp().inode); }

int64_t second_of_change(const Version& version) { return version.stamp().changed_ns / 1'000'000'000; }

// Mounts that pass times on may cut them to a coarser unit.
bool is_same_time(int64_t a, int64_t b) {
  return std::ranges::any_of(std::array{1, 100, 1000, 1'000'000, 1'000'000'000},
                             [&](int64_t unit) { return a == b / unit * unit || b == a / unit * unit; });
}

}  // namespace

// Some mounts give different files one inode number, so the size and a time must be the same too.
FileKey key_on_one_mount(const Version& version) {
  return {version.stamp().device, version.stamp().inode, version.size(), version.stamp().modified_ns};
}

FileKey key_of_all_views(const Version& version) {
  return {low_inode_of(version), version.size(), version.stamp().changed_ns, version.stamp().modified_ns};
}

void EqualFiles::add(const std::string& path, const Version& version) {
  Device& device = devices_[version.stamp().device];
  device.by_inode.emplace(low_inode_of(version), &path);
  device.by_second.emplace(second_of_change(version), std::pair(&path, version));
}

// An overlay keeps the inode number of the file that holds the data, whatever else changes. Other mounts keep both
// times, whereas a true copy has a change time of its own.
const std::string* EqualFiles::find_original(const Version& view) const {
  for (const auto& [number, device] : devices_) {
    if (number == view.stamp().device) continue;
    if (const auto same = device.by_inode.find(low_inode_of(view)); same != device.by_inode.end()) return same->second;
    for (auto [each, end] = device.by_second.equal_range(second_of_change(view)); each != end; ++each) {
      const auto& [path, version] = each->second;
      if (is_same_time(view.stamp().modified_ns, version.stamp().modified_ns) &&
          is_same_time(view.stamp().changed_ns, version.stamp().changed_ns))
        return path;
    }
  }
  return nullptr;
}

}  // namespace hopsum
