#include "engine/self_test.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "core/batch_plan.h"
#include "core/kernel.h"
#include "core/leaf.h"

namespace hopsum {
namespace {

constexpr uint32_t kPatternSize = 17 * 17 * 17 * 17;

struct KnownAnswer {
  const Algorithm& algorithm;
  std::array<uint64_t, 2> prefix;  // the first 16 bytes of the digest, most significant first
};

// The digests of kPatternSize bytes that count modulo 251: RFC 9861, section 5, and noble-hashes 1.8.0 for M14.
constexpr KnownAnswer kKnownAnswers[] = {
    {kKt128, {0x8701045e22205345, 0xff4dda05555cbb5c}},
    {kKt256, {0xb06275d284cd1cf2, 0x05bcbe57dccd3ec1}},
    {kM14, {0x35af0a5fc6c4d111, 0xfbc68f879d05506a}},
    {kTurboShake128, {0xda67c7039e98bf53, 0x0cf7a37830c6664e}},
    {kTurboShake256, {0x02cc3a8897e6f4f6, 0xccb6fd46631b1f52}},
};

void fill_with_pattern(MutableBytes bytes) {
  for (size_t index = 0; index < bytes.size(); ++index) bytes[index] = index % 251;
}

void expect(const KnownAnswer& answer, ByteView digest) {
  for (size_t index = 0; index < 16; ++index) {
    if (digest[index] != static_cast<uint8_t>(answer.prefix[index / 8] >> (56 - 8 * (index % 8)))) {
      throw Error(ErrorKind::kUnavailable, "it failed the known-answer test for " + std::string(answer.algorithm.tag));
    }
  }
}

void expect(const KnownAnswer& answer, Hasher& hasher, ByteView rest) {
  hasher.finish_with(rest);
  std::array<uint8_t, 16> digest;
  hasher.squeeze(digest);
  expect(answer, digest);
}

}  // namespace

void self_test(const CpuKernel& kernel) {
  Bytes pattern(kPatternSize);
  fill_with_pattern(pattern);
  for (const KnownAnswer& answer : kKnownAnswers) {
    Hasher hasher(answer.algorithm, kernel);
    expect(answer, hasher, pattern);

    const std::vector<ByteView> messages(kMaxLanes, pattern);
    Bytes digests(16 * messages.size());
    hash_batch_on(kernel, {answer.algorithm, 16}, messages, digests.data());
    for (size_t index = 0; index < messages.size(); ++index) expect(answer, ByteView(digests).subspan(16 * index));
  }
}

void self_test(DeviceQueue& queue, MutableBytes staging) {
  constexpr size_t kWholeChunks = kPatternSize / kChunkSize;
  const MutableBytes pattern = staging.first(kPatternSize);
  fill_with_pattern(pattern);
  for (const KnownAnswer& answer : kKnownAnswers) {
    if (!answer.algorithm.is_tree()) continue;  // the same kernels serve TurboSHAKE
    Hasher hasher(answer.algorithm);
    hasher.absorb(pattern.first(kChunkSize));
    hasher.absorb_chaining_values(queue.hash_leaves(answer.algorithm, kWholeChunks).subspan(answer.algorithm.cv_size));
    expect(answer, hasher, pattern.subspan(kWholeChunks * kChunkSize));
    expect(answer, queue.hash_messages({answer.algorithm}, std::span(&kPatternSize, 1)));
  }
}

void verify_sample(const Parameters& parameters, ByteView input, std::span<const uint32_t> lengths, ByteView output,
                   double share) {
  const Algorithm& algorithm = parameters.algorithm;
  const bool is_leaves = lengths.empty();
  const size_t count = is_leaves ? input.size() / kChunkSize : lengths.size();
  const size_t item_size = is_leaves ? algorithm.cv_size : parameters.length;
  const auto wrong = [] {
    return Error(ErrorKind::kUnavailable, "it returned a result that the CPU does not confirm");
  };
  if (output.size() != count * item_size) throw wrong();

  // One item from each of `samples` equal stretches, so that a share of 1 covers them all.
  const size_t samples = std::min(count, std::max(kMaxLanes, static_cast<size_t>(std::ceil(share * count))));
  thread_local std::mt19937_64 random(std::random_device{}());
  std::vector<size_t> chosen(samples, count - 1);
  for (size_t sample = 0; sample + 1 < samples; ++sample) {
    const size_t begin = sample * (count - 1) / (samples - 1), end = (sample + 1) * (count - 1) / (samples - 1);
    chosen[sample] = begin + random() % (end - begin);
  }

  const std::vector<ByteView> messages = unpack(input.data(), lengths);
  std::vector<ByteView> items;
  items.reserve(samples);
  for (const size_t index : chosen)
    items.push_back(is_leaves ? input.subspan(index * kChunkSize, kChunkSize) : messages[index]);

  // A leaf's chaining value is the algorithm's plain sponge with the leaf domain.
  Algorithm sponge = algorithm;
  sponge.construction = Construction::kSponge;
  const Bytes expected =
      hash_batch(items, is_leaves ? Parameters{sponge, item_size, {}, keccak::kLeafDomain} : parameters);
  for (size_t sample = 0; sample < samples; ++sample) {
    if (!std::ranges::equal(ByteView(expected).subspan(sample * item_size, item_size),
                            output.subspan(chosen[sample] * item_size, item_size))) {
      throw wrong();
    }
  }
}

}  // namespace hopsum
