#include "engine/gpu_checks.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/kernel.h"
#include "core/leaf.h"
#include "core/self_test.h"

namespace hopsum {
namespace {

// Chooses the last item, and one at random from each equal stretch of the rest. A share of 1 chooses every item.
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

}  // namespace

void self_test(MutableBytes room, const RunOnDevice& run) {
  const ByteView message = write_test_message(room);
  const size_t tail = message.size() / kChunkSize * kChunkSize;
  const Segment whole{message}, leaves{message.first(tail).subspan(kChunkSize)};
  for (const Algorithm& algorithm : kAlgorithms) {
    if (!algorithm.is_tree()) continue;  // the same kernels serve TurboSHAKE
    Hasher hasher(algorithm);
    hasher.absorb(message.first(kChunkSize));
    hasher.absorb_chaining_values(run({{algorithm}, true, {leaves}}).hashes);
    hasher.finish_with(message.subspan(tail));
    const ByteView digest = run({{algorithm}, false, {whole}}).hashes;
    try {
      check_test_digest(hasher);
      check_test_digest(algorithm, digest);
    } catch (const Error& error) {
      throw DeviceFault(error.what());
    }
  }
}

Sample::Sample(DeviceWork& work, double share) : function_(work.parameters) {
  if (work.are_leaves) {  // a chaining value is the algorithm's plain sponge with the leaf domain
    function_ = {work.parameters.algorithm, work.parameters.algorithm.cv_size, {}, keccak::kLeafDomain};
    function_.algorithm.construction = Construction::kSponge;
  }
  const auto items_in = [&](const Segment& segment) { return work.are_leaves ? segment.bytes.size() / kChunkSize : 1; };
  for (const Segment& segment : work.input) count_ += items_in(segment);

  size_t segment = 0, first_item = 0;
  for (const size_t number : choose_sample(count_, share)) {
    while (number >= first_item + items_in(work.input[segment])) first_item += items_in(work.input[segment++]);
    Segment input = work.input[segment];
    if (work.are_leaves) input.bytes = input.bytes.subspan((number - first_item) * kChunkSize, kChunkSize);
    items_.push_back({number, segment, input});
    if (!input.is_on_device) continue;
    work.downloads.push_back(input.bytes);
    downloaded_size_ += input.bytes.size();
  }
}

std::vector<size_t> Sample::disputed_segments(const DeviceOutput& output) const {
  const size_t length = function_.length;
  if (output.hashes.size() != count_ * length) throw DeviceFault("it returned the wrong number of results");
  ByteView copies = output.downloads.last(downloaded_size_);
  std::vector<ByteView> inputs;
  for (const Item& item : items_) {
    const size_t size = item.input.bytes.size();
    inputs.push_back(item.input.is_on_device ? take_front(copies, size) : item.input.bytes);
  }
  const Bytes recomputed = hash_batch(inputs, function_);
  ByteView expected = recomputed;
  std::vector<size_t> disputed;
  for (const Item& item : items_) {
    if (!std::ranges::equal(take_front(expected, length), output.hashes.subspan(item.number * length, length)))
      disputed.push_back(item.segment);
  }
  return disputed;
}

}  // namespace hopsum
