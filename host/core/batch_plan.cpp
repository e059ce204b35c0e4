#include "core/batch_plan.h"

#include <algorithm>
#include <numeric>

#include "core/encoding.h"
#include "core/leaf.h"
#include "core/serial.h"
#include "core/sponges.h"
#include "hopsum/hasher.h"

namespace hopsum {
namespace {

size_t suffix_size(const Parameters& parameters) {
  if (!parameters.algorithm.is_tree()) return 0;
  return parameters.customization.size() + length_encode(parameters.customization.size()).view().size();
}

size_t leaf_count(const Algorithm& algorithm, size_t message_size, size_t suffix_size) {
  return algorithm.is_tree() ? (message_size + suffix_size - 1) / kChunkSize : 0;
}

}  // namespace

size_t size_of_digests(size_t count, const Parameters& parameters) {
  if (count > Bytes().max_size() / parameters.length)
    throw Error(ErrorKind::kLimit, "the digests of this batch would not fit in memory");
  return count * parameters.length;
}

// The scratch memory starts with the suffix. Then, for each message that has leaves, it holds the part of the final
// node that comes after the message's own bytes.
size_t BatchPlan::scratch_size(const Parameters& parameters, std::span<const ByteView> messages) {
  const size_t suffix = suffix_size(parameters);
  size_t size = suffix;
  for (const ByteView message : messages) {
    const size_t leaves = leaf_count(parameters.algorithm, message.size(), suffix);
    if (leaves == 0) continue;
    size += locate_chunk(message.size(), suffix, 0).tail_size + kHopMarker.size() +
            leaves * parameters.algorithm.cv_size + final_node_trailer(leaves).view().size();
  }
  return size;
}

void BatchPlan::plan(const Parameters& parameters, std::span<const ByteView> messages, uint8_t* scratch_image,
                     uint8_t* scratch, uint8_t* digests) {
  const Algorithm& algorithm = parameters.algorithm;
  const Bytes suffix = algorithm.is_tree() ? encode_suffix(parameters.customization) : Bytes();
  const uint8_t lone_domain = algorithm.is_tree() ? keccak::kSingleNodeDomain : domain_of(algorithm, parameters.domain);
  const auto length = static_cast<uint32_t>(parameters.length);
  size_t used = 0;
  const auto append = [&](ByteView bytes) {
    std::ranges::copy(bytes, scratch_image + used);
    used += bytes.size();
  };
  append(suffix);

  leaves_.clear();
  nodes_.clear();
  for (const ByteView message : messages) {
    SpongeJob node{message.data(),
                   scratch,
                   digests,
                   static_cast<uint32_t>(message.size()),
                   static_cast<uint32_t>(suffix.size()),
                   length,
                   lone_domain};
    digests += length;
    if (const size_t leaves = leaf_count(algorithm, message.size(), suffix.size()); leaves > 0) {
      const size_t start = used;
      const ChunkPieces first = locate_chunk(message.size(), suffix.size(), 0);
      append(ByteView(suffix).first(first.tail_size));
      append(kHopMarker);
      for (size_t leaf = 1; leaf <= leaves; ++leaf, used += algorithm.cv_size) {
        const ChunkPieces at = locate_chunk(message.size(), suffix.size(), leaf * kChunkSize);
        leaves_.push_back({message.data() + at.head_offset, scratch + at.tail_offset, scratch + used,
                           static_cast<uint32_t>(at.head_size), static_cast<uint32_t>(at.tail_size), algorithm.cv_size,
                           keccak::kLeafDomain});
      }
      append(final_node_trailer(leaves).view());
      node.head_size = first.head_size;
      node.tail = scratch + start;
      node.tail_size = used - start;
      node.domain = keccak::kFinalNodeDomain;
    }
    nodes_.push_back(node);
  }
  order_by_length(leaves_, algorithm.rate);
  order_by_length(nodes_, algorithm.rate);
}

// A counting sort on the number of blocks: a comparison sort would cost as much as hashing a short message.
void BatchPlan::order_by_length(std::vector<SpongeJob>& jobs, uint32_t rate) {
  const auto size = [](const SpongeJob& job) { return job.head_size + job.tail_size; };
  if (std::ranges::is_sorted(jobs, std::greater{}, size)) return;
  const uint32_t most = size(std::ranges::max(jobs, {}, size)) / rate;
  std::vector<uint32_t> starts(most + 2);
  for (const SpongeJob& job : jobs) ++starts[most - size(job) / rate + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  unordered_.swap(jobs);
  jobs.resize(unordered_.size());
  for (const SpongeJob& job : unordered_) jobs[starts[most - size(job) / rate]++] = job;
}

void hash_batch_on(const CpuKernel& kernel, const Parameters& parameters, std::span<const ByteView> messages,
                   uint8_t* digests) {
  if (parameters.algorithm.construction == Construction::kChecksum)
    return hash_checksum_batch(kernel, parameters.algorithm, messages, digests);
  if (parameters.algorithm.construction == Construction::kSeveral)
    return hash_batch_with_each(kernel, parameters.algorithm, messages, digests);
  // The batch is hashed in parts that are small enough to stay in the cache between their two passes.
  constexpr size_t kPartSize = size_t{1} << 20, kPartMessages = 1024;
  const size_t suffix = suffix_size(parameters);
  BatchPlan plan;
  Bytes scratch;
  while (!messages.empty()) {
    size_t count = 0;
    for (size_t size = 0; count < std::min(messages.size(), kPartMessages) && (size < kPartSize || count < kMaxLanes);
         ++count) {
      if (messages[count].size() + suffix > kMaxBatchItemSize || parameters.length > kMaxBatchOutputLength) break;
      size += messages[count].size() + suffix;
    }
    if (count <= 1) {
      count = 1;
      Hasher hasher(parameters.algorithm, kernel);
      hasher.finish_with(messages[0], parameters.customization, parameters.domain);
      hasher.squeeze({digests, parameters.length});
    } else {
      scratch.resize(BatchPlan::scratch_size(parameters, messages.first(count)));
      plan.plan(parameters, messages.first(count), scratch.data(), scratch.data(), digests);
      run_sponges(kernel, parameters.algorithm, plan.leaves());
      run_sponges(kernel, parameters.algorithm, plan.nodes());
    }
    messages = messages.subspan(count);
    digests += count * parameters.length;
  }
}

std::vector<ByteView> unpack(const uint8_t* packed, std::span<const uint32_t> lengths) {
  std::vector<ByteView> messages;
  messages.reserve(lengths.size());
  for (const uint32_t length : lengths) {
    messages.emplace_back(packed, length);
    packed += length;
  }
  return messages;
}

Bytes hash_batch(std::span<const ByteView> messages, const Parameters& parameters) {
  parameters.validate();
  Bytes digests(size_of_digests(messages.size(), parameters));
  hash_batch_on(best_cpu_kernel(), parameters, messages, digests.data());
  return digests;
}

}  // namespace hopsum
