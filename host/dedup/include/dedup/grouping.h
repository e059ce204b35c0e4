#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "hopsum/engine.h"

namespace hopsum {

inline constexpr size_t kMinGroupedDigestSize = 16, kMaxGroupedDigestSize = 64;
inline constexpr size_t kMaxGroupedDigests = 0x7FFFFFFF;

// Sets of two or more equal digests, by their indices.
struct Groups {
  std::vector<uint32_t> members;  // group by group, each in rising order
  std::vector<uint32_t> ends;     // of each group in `members`
  std::string backend;

  size_t size() const { return ends.size(); }
  std::span<const uint32_t> operator[](size_t group) const {
    const uint32_t begin = group == 0 ? 0 : ends[group - 1];
    return std::span(members).subspan(begin, ends[group] - begin);
  }
};

// Groups digests of `width` words each, in any order of groups.
using GroupPart = std::function<Groups(std::span<const uint64_t> words, size_t width)>;

struct GroupingDevice {
  std::string name;
  size_t free_bytes = 0;
  GroupPart group;
};

struct GroupingOptions {
  Backend backend = Backend::kAuto;
  unsigned threads = 0;
  std::function<GroupingDevice()> open_device = {};  // throws if there is none
  std::function<void(const std::string&)> on_gpu_fault = {};
  const std::atomic<bool>* cancelled = nullptr;
};

// Compares whole digests. Groups come in the order of their first members. What a GPU reports is checked on the CPU.
Groups group_digests(ByteView digests, size_t digest_size, const GroupingOptions& options = {});

// These throw unless the input can be grouped; unless `groups` is well formed; and unless each group is truly equal.
void check_digests_to_group(ByteView digests, size_t digest_size);
void check_group_bounds(const Groups& groups, size_t count);
void confirm_groups(const Groups& groups, ByteView digests, size_t digest_size);

// Working memory beyond the digests themselves, on the host or on a device.
inline constexpr size_t kGroupingBytesPerDigest = 48;

Groups group_part_on_host(std::span<const uint64_t> words, size_t width, unsigned threads);

}  // namespace hopsum
