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

// Both work on the calling thread's current GPU.
struct GpuGrouping {
  std::function<size_t()> free_bytes;
  GroupPart group;
};

struct GroupingOptions {
  GpuGrouping gpu = {};
  const std::atomic<bool>* cancelled = nullptr;
  std::shared_ptr<const void> owner = {};  // of the digests; without it, a GPU works from a copy
};

// Compares whole digests. Groups come in the order of their first members. It follows the engine's back end and uses
// its GPUs; what one reports is checked on the CPU.
Groups group_digests(Engine& engine, ByteView digests, size_t digest_size, const GroupingOptions& options = {});

// These throw unless the input can be grouped; and unless `groups` is well formed and each is truly equal.
void check_digests_to_group(ByteView digests, size_t digest_size);
void confirm_groups(const Groups& groups, ByteView digests, size_t digest_size);

// Working memory beyond the digests themselves, on the host or on a device.
inline constexpr size_t kGroupingBytesPerDigest = 48;

Groups group_part_on_host(std::span<const uint64_t> words, size_t width, unsigned threads);

}  // namespace hopsum
