#include "engine/gpu_checks.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/kernel.h"
#include "core/leaf.h"
#include "core/self_test.h"

namespace hopsum {
namespace {

constexpr size_t kSamplesAtOnce = 512;

// One item from each of the equal stretches, so that a share of 1 covers them all.
std::vector<size_t> choose_sample(size_t count, double share) {
  const size_t samples = std::min(count, std::max(kMaxLanes, static_cast<size_t>(std::ceil(share * count))));
  thread_local std::mt19937_64 random(std::random_device{}());
  std::vector<size_t> chosen(samples, count - 1);
  for (size_t sample = 0; sample + 1 < samples; ++sample) {
    const size_t begin = sample * (count - 1) / (samples - 1), end = (sample + 1) * (count - 1) / (samples - 1);
    chosen[sample] = begin + random() % (end - begin);
  }
  return chosen;
}

Error unconfirmed() { return {ErrorKind::kUnavailable, "it returned a result that the CPU does not confirm"}; }

}  // namespace

void self_test(DeviceQueue& queue, MutableBytes staging) {
  const ByteView message = write_test_message(staging);
  const size_t tail = message.size() / kChunkSize * kChunkSize;
  const Segment whole{message}, leaves{message.first(tail).subspan(kChunkSize)};
  for (const Algorithm& algorithm : kAlgorithms) {
    if (!algorithm.is_tree()) continue;  // the same kernels serve TurboSHAKE
    Hasher hasher(algorithm);
    hasher.absorb(message.first(kChunkSize));
    hasher.absorb_chaining_values(queue.hash_leaves(algorithm, {&leaves, 1}));
    hasher.finish_with(message.subspan(tail));
    check_test_digest(hasher);
    check_test_digest(algorithm, queue.hash_messages({algorithm}, {&whole, 1}));
  }
}

void verify_sample(const Parameters& parameters, bool are_leaves, std::span<const Segment> input, ByteView output,
                   double share, const Download& download) {
  // A leaf's chaining value is the algorithm's plain sponge with the leaf domain.
  Algorithm sponge = parameters.algorithm;
  sponge.construction = Construction::kSponge;
  const Parameters function = are_leaves ? Parameters{sponge, sponge.cv_size, {}, keccak::kLeafDomain} : parameters;
  const auto items_in = [&](const Segment& segment) { return are_leaves ? segment.bytes.size() / kChunkSize : 1; };
  size_t count = 0;
  for (const Segment& segment : input) count += items_in(segment);
  if (output.size() != count * function.length) throw unconfirmed();

  const std::vector<size_t> chosen = choose_sample(count, share);
  auto segment = input.begin();
  for (size_t begin = 0, first_item = 0; begin < chosen.size(); begin += kSamplesAtOnce) {
    std::vector<ByteView> items, on_device;
    std::vector<size_t> places;  // of `on_device` in `items`
    Bytes claimed;
    for (const size_t index : std::span(chosen).subspan(begin, std::min(kSamplesAtOnce, chosen.size() - begin))) {
      while (index >= first_item + items_in(*segment)) first_item += items_in(*segment++);
      items.push_back(are_leaves ? segment->bytes.subspan((index - first_item) * kChunkSize, kChunkSize)
                                 : segment->bytes);
      std::ranges::copy(output.subspan(index * function.length, function.length), std::back_inserter(claimed));
      if (!segment->is_on_device) continue;
      on_device.push_back(items.back());
      places.push_back(items.size() - 1);
    }
    ByteView copies = download(on_device);
    for (const size_t place : places) {
      items[place] = copies.first(items[place].size());
      copies = copies.subspan(items[place].size());
    }
    if (hash_batch(items, function) != claimed) throw unconfirmed();
  }
}

}  // namespace hopsum
