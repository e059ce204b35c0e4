// Many messages at once, as two passes of independent sponges: all leaves, then all final nodes.
#pragma once

#include <span>
#include <vector>

#include "core/kernel.h"
#include "core/sponge_job.h"
#include "hopsum/algorithm.h"

namespace hopsum {

// Longer messages and outputs gain nothing from batching, and are hashed one at a time.
inline constexpr size_t kMaxBatchItemSize = size_t{2} << 20;
inline constexpr size_t kMaxBatchOutputLength = size_t{64} << 10;

// A slice of longer checksum messages would leave most lanes empty. Those share lanes as operations of their own.
inline size_t longest_to_batch(const Algorithm& algorithm) {
  return algorithm.runs_on_gpus() ? kMaxBatchItemSize : size_t{64} << 10;
}

// Whether the customization and the output are short enough for batches.
inline bool suits_batches(const Parameters& parameters) {
  return parameters.length <= kMaxBatchOutputLength && parameters.customization.size() <= kMaxBatchOutputLength;
}

// The total size of the digests of `count` messages. Throws if they could not fit in memory.
size_t size_of_digests(size_t count, const Parameters& parameters);

// The jobs only point at the messages, the scratch memory and the digests, which may all be on a GPU.
class BatchPlan {
 public:
  // Bytes of scratch memory that `plan` needs.
  static size_t scratch_size(const Parameters& parameters, std::span<const ByteView> messages);

  // Makes the jobs, and writes the scratch memory's initial contents to `scratch_image`. That may be `scratch` itself.
  void plan(const Parameters& parameters, std::span<const ByteView> messages, uint8_t* scratch_image, uint8_t* scratch,
            uint8_t* digests);

  // Each is ordered longest first, so that neighbouring lanes and threads finish together.
  std::span<const SpongeJob> leaves() const { return leaves_; }
  std::span<const SpongeJob> nodes() const { return nodes_; }

 private:
  void order_by_length(std::vector<SpongeJob>& jobs, uint32_t rate);

  std::vector<SpongeJob> leaves_, nodes_, unordered_;
};

void hash_batch_on(const CpuKernel& kernel, const Parameters& parameters, std::span<const ByteView> messages,
                   uint8_t* digests);

// Splits the bytes at `packed` into consecutive messages of these lengths.
std::vector<ByteView> unpack(const uint8_t* packed, std::span<const uint32_t> lengths);

}  // namespace hopsum
