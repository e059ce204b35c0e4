#include "dedup/grouping.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/cores.h"

namespace hopsum {
namespace {

constexpr size_t kHostPartSize = size_t{1} << 18;  // its keys stay in the cache
constexpr size_t kMinAutoGpuCount = size_t{1} << 20;

class Grouper {
 public:
  Grouper(ByteView digests, size_t digest_size, const std::atomic<bool>* cancelled)
      : digests_(digests), digest_size_(digest_size), count_(digests.size() / digest_size), cancelled_(cancelled) {}

  void confirm(const Groups& groups) const { confirm_groups(groups, digests_, digest_size_); }
  size_t width() const { return (digest_size_ + 7) / 8; }

  // Equal digests fall in the same part, and each part is grouped alone.
  Groups run(size_t part_size, const GroupPart& group) const {
    const size_t parts = (count_ + part_size - 1) / part_size;
    if (parts == 1 && digest_size_ % 8 == 0 && reinterpret_cast<uintptr_t>(digests_.data()) % 8 == 0) {
      return by_first_member(
          checked(group({reinterpret_cast<const uint64_t*>(digests_.data()), count_ * width()}, width()), count_));
    }
    std::vector<std::vector<uint32_t>> indices(parts);
    for (std::vector<uint32_t>& part : indices) part.reserve(count_ / parts + count_ / parts / 32);
    for (size_t index = 0; index < count_; ++index)
      indices[(absl::HashOf(digest(index)) >> 32) * parts >> 32].push_back(index);

    Groups all;
    std::vector<uint64_t> words;
    for (const std::vector<uint32_t>& part : indices) {
      if (cancelled_ != nullptr && *cancelled_) throw Error(ErrorKind::kCancelled, "cancelled");
      if (part.size() < 2) continue;
      words.assign(part.size() * width(), 0);
      for (size_t place = 0; place < part.size(); ++place) {
        if (place + 16 < part.size()) __builtin_prefetch(digest(part[place + 16]).data());
        std::memcpy(&words[place * width()], digest(part[place]).data(), digest_size_);
      }
      const Groups found = checked(group(words, width()), part.size());
      for (const uint32_t end : found.ends) all.ends.push_back(all.members.size() + end);
      for (const uint32_t place : found.members) all.members.push_back(part[place]);
    }
    return by_first_member(all);
  }

 private:
  // So that a faulty device cannot send the code above out of bounds.
  static Groups checked(Groups groups, size_t count) {
    check_group_bounds(groups, count);
    return groups;
  }

  static Groups by_first_member(const Groups& groups) {
    std::vector<uint64_t> order(groups.size());
    for (size_t group = 0; group < groups.size(); ++group) order[group] = uint64_t{groups[group][0]} << 32 | group;
    std::ranges::sort(order);
    Groups sorted;
    sorted.members.reserve(groups.members.size());
    for (const uint64_t entry : order) {
      std::ranges::copy(groups[static_cast<uint32_t>(entry)], std::back_inserter(sorted.members));
      sorted.ends.push_back(sorted.members.size());
    }
    return sorted;
  }

  std::string_view digest(size_t index) const { return chars_of(digests_.subspan(index * digest_size_, digest_size_)); }

  ByteView digests_;
  size_t digest_size_, count_;
  const std::atomic<bool>* cancelled_;
};

Groups group_on_device(const Grouper& grouper, const GroupingOptions& options) {
  if (!options.open_device) throw Error(ErrorKind::kUnavailable, "no usable GPU: this program was built without CUDA");
  const GroupingDevice device = options.open_device();
  try {
    const Groups known = device.group(std::array<uint64_t, 10>{5, 1, 7, 2, 5, 3, 7, 2, 9, 9}, 2);
    if (known.members != std::vector<uint32_t>{1, 3})
      throw Error(ErrorKind::kUnavailable, "it failed the known-answer test");
    // Half of what is free, since parts vary in size and others use the device too.
    const size_t part_size = device.free_bytes / 2 / (8 * grouper.width() + kGroupingBytesPerDigest);
    Groups groups = grouper.run(std::max<size_t>(part_size, 1024), device.group);
    grouper.confirm(groups);
    groups.backend = device.name;
    return groups;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    const std::string fault = device.name + " could not group digests: " + error.what();
    if (options.on_gpu_fault) options.on_gpu_fault(fault);
    throw Error(ErrorKind::kUnavailable, fault);
  }
}

}  // namespace

Groups group_digests(ByteView digests, size_t digest_size, const GroupingOptions& options) {
  check_digests_to_group(digests, digest_size);
  const size_t count = digests.size() / digest_size;
  if (count < 2) return {{}, {}, "cpu"};

  const Grouper grouper(digests, digest_size, options.cancelled);
  if (options.backend == Backend::kGpu || (options.backend == Backend::kAuto && count >= kMinAutoGpuCount)) {
    try {
      return group_on_device(grouper, options);
    } catch (const Error& error) {
      if (options.backend == Backend::kGpu || error.kind() == ErrorKind::kCancelled) throw;
    }
  }
  const unsigned threads = options.threads > 0 ? options.threads : available_cores();
  Groups groups =
      grouper.run(kHostPartSize, [&](auto words, size_t width) { return group_part_on_host(words, width, threads); });
  groups.backend = "cpu";
  return groups;
}

}  // namespace hopsum
