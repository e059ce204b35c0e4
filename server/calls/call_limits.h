#pragma once

#include <algorithm>
#include <cstdint>

#include "core/batch_plan.h"
#include "dedup/grouping/grouping.h"

namespace hopsum::server {

// What one daemon accepts. GetInfo and docs/daemon.md state the same.
struct Limits {
  static constexpr uint64_t kKiB = 1024, kMiB = kKiB << 10, kGiB = kMiB << 10, kTiB = kGiB << 10;

  static constexpr uint64_t kMinMemory = 128 * kMiB;
  static constexpr uint64_t kOutputSize = kMiB;
  static constexpr uint64_t kCustomizationSize = kMiB;
  // Each is about a minute of one core.
  static constexpr uint64_t kZeros = 16 * kTiB, kTurboShakeZeros = 64 * kGiB;
  static constexpr uint64_t kLeafRangeSize = 256 * kMiB;
  static constexpr uint64_t kBatchItems = 65536;
  static constexpr uint64_t kBatchItemSize = kMaxBatchItemSize;
  static constexpr uint64_t kBatchOutputSize = 2 * kMiB;  // with each item's id, a response stays under 4 MiB
  static constexpr uint64_t kBatchCustomizationSize = kMaxBatchOutputLength;
  static constexpr uint64_t kPaths = 65536;

  uint64_t memory = 8 * kGiB;

  // The requests that calls hold lie in gRPC's buffers, so those two shares are the same memory.
  uint64_t transport_memory() const { return memory / 4 * 3; }
  uint64_t held_memory() const { return memory / 2; }
  uint64_t pinned_memory() const { return memory / 8; }
  uint64_t grouping_memory() const { return memory / 8; }
  uint64_t freed_memory_per_arena() const { return std::clamp(memory / 128, 16 * kMiB, 64 * kMiB); }
  bool affords_wide_windows() const { return memory >= kGiB; }

  // Each call has room for the largest request and a window. Past its quota, gRPC would drop whole connections.
  uint64_t calls() const { return memory / (8 * kMiB); }
  uint64_t descriptors() const { return 2 * calls(); }
  static uint64_t grouping_cost(uint64_t digest_size) { return digest_size + kGroupingBytesPerDigest; }
  uint64_t digests_to_group() const { return std::min(grouping_memory() / grouping_cost(32), kMaxGroupedDigests); }
};

}  // namespace hopsum::server
