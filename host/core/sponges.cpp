#include "core/sponges.h"

#include <algorithm>
#include <cstring>

#include "hopsum/hasher.h"

namespace hopsum {
namespace {

constexpr size_t kMaxRate = 168;
constexpr std::array<uint8_t, kChunkSize> kZeroLeaf{};

void copy_from_state(const uint64_t* states, size_t lanes, size_t lane, uint8_t* output, size_t size) {
  const uint64_t* word = states + lane;
  for (; size >= 8; size -= 8, output += 8, word += lanes) std::memcpy(output, word, 8);
  if (size > 0) std::memcpy(output, word, size);
}

// Copies a block that lies in the tail, straddles the two pieces or needs padding.
void stage_block(const SpongeJob& job, size_t offset, size_t rate, uint8_t* block) {
  std::memset(block, 0, kMaxRate);
  size_t filled = 0;
  if (offset < job.head_size) {
    filled = job.head_size - offset;
    std::memcpy(block, job.head + offset, filled);
  }
  const size_t tail_offset = offset + filled - job.head_size;
  const size_t from_tail = std::min(rate - filled, job.tail_size - tail_offset);
  if (from_tail > 0) std::memcpy(block + filled, job.tail + tail_offset, from_tail);
  filled += from_tail;
  if (filled < rate) {
    block[filled] = job.domain;
    block[rate - 1] ^= 0x80;
  }
}

void squeeze_lane(const CpuKernel& kernel, const Algorithm& algorithm, const uint64_t* states, size_t lanes,
                  size_t lane, const SpongeJob& job) {
  if (job.output_size <= algorithm.rate || job.domain == SpongeJob::kUnfinished) {
    copy_from_state(states, lanes, lane, job.output, job.output_size);
    return;
  }
  uint64_t state[25];
  for (size_t word = 0; word < 25; ++word) state[word] = states[word * lanes + lane];
  for (size_t done = 0; done < job.output_size; done += algorithm.rate) {
    if (done > 0) kernel.single.permute(state, algorithm.rounds);
    std::memcpy(job.output + done, state, std::min<size_t>(algorithm.rate, job.output_size - done));
  }
}

void run_group(const CpuKernel& kernel, const Algorithm& algorithm, std::span<const SpongeJob> jobs, ptrdiff_t ahead) {
  const LaneFunctions& code = jobs.size() == 1 ? kernel.single : kernel.wide;
  const uint32_t rate = algorithm.rate;
  alignas(64) uint64_t states[25 * kMaxLanes];
  std::fill_n(states, 25 * code.lanes, 0);
  uint32_t head_blocks[kMaxLanes], all_blocks[kMaxLanes], longest = 0;
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    const SpongeJob& job = jobs[lane];
    head_blocks[lane] = job.head_size / rate;
    all_blocks[lane] = (job.head_size + job.tail_size) / rate + (job.domain == SpongeJob::kUnfinished ? 0 : 1);
    longest = std::max(longest, all_blocks[lane]);
  }

  alignas(64) uint8_t staged[kMaxLanes][192];
  for (uint32_t block = 0; block < longest;) {
    const uint8_t* inputs[kMaxLanes] = {};
    const uint8_t* any_input = nullptr;
    uint32_t run = longest;
    for (size_t lane = 0; lane < jobs.size(); ++lane) {
      if (block >= all_blocks[lane]) continue;
      if (block < head_blocks[lane]) {
        any_input = inputs[lane] = jobs[lane].head + size_t{block} * rate;
        run = std::min(run, head_blocks[lane] - block);
      } else {
        if (block == head_blocks[lane]) __builtin_prefetch(jobs[lane].head + size_t{block} * rate + ahead);
        stage_block(jobs[lane], size_t{block} * rate, rate, staged[lane]);
        any_input = inputs[lane] = staged[lane];
        run = 1;
      }
    }
    // An idle lane hashes a busy lane's input, and its state is ignored.
    std::replace(inputs, inputs + code.lanes, static_cast<const uint8_t*>(nullptr), any_input);
    code.absorb(states, rate, algorithm.rounds, inputs, run, ahead);
    block += run;
    for (size_t lane = 0; lane < jobs.size(); ++lane) {
      if (block == all_blocks[lane]) squeeze_lane(kernel, algorithm, states, code.lanes, lane, jobs[lane]);
    }
  }
}

template <class LeafAt>
void hash_each_leaf(const CpuKernel& kernel, const Algorithm& algorithm, size_t leaves, LeafAt leaf_at, uint8_t* cvs) {
  const uint8_t* inputs[kMaxLanes];
  uint8_t* outputs[kMaxLanes];
  size_t count = 0;
  const auto hash_gathered = [&] {
    const LaneFunctions& code = count == 1 ? kernel.single : kernel.wide;
    std::fill(inputs + count, inputs + code.lanes, inputs[0]);
    alignas(64) uint64_t states[8 * kMaxLanes];
    code.hash_leaves(states, algorithm.rate, algorithm.rounds, inputs);
    for (size_t lane = 0; lane < count; ++lane)
      copy_from_state(states, code.lanes, lane, outputs[lane], algorithm.cv_size);
    count = 0;
  };
  for (size_t index = 0; index < leaves; ++index, cvs += algorithm.cv_size) {
    if (is_zero_leaf(leaf_at(index))) {
      std::ranges::copy(zero_leaf_cv(algorithm), cvs);
      continue;
    }
    inputs[count] = leaf_at(index);
    outputs[count] = cvs;
    if (++count == kernel.wide.lanes) hash_gathered();
  }
  if (count > 0) hash_gathered();
}

}  // namespace

bool is_zero_leaf(const uint8_t* leaf) {
  // Check the last word first, which rules out nearly every leaf without calling memcmp.
  uint64_t last = 0;
  std::memcpy(&last, leaf + kChunkSize - 8, 8);
  return last == 0 && std::memcmp(leaf, kZeroLeaf.data(), kChunkSize) == 0;
}

ByteView zero_leaf_cv(const Algorithm& algorithm) {
  static const auto kStates = [] {
    std::array<std::array<uint64_t, 8>, kAlgorithms.size()> states{};
    const uint8_t* leaf = kZeroLeaf.data();
    for (const Algorithm& each : kAlgorithms) {
      if (each.is_tree())
        best_cpu_kernel().single.hash_leaves(states[each.id - 1].data(), each.rate, each.rounds, &leaf);
    }
    return states;
  }();
  return {reinterpret_cast<const uint8_t*>(kStates[algorithm.id - 1].data()), algorithm.cv_size};
}

void hash_leaves_on(const CpuKernel& kernel, const Algorithm& algorithm, ByteView leaves, uint8_t* cvs) {
  const auto leaf_at = [&](size_t index) { return &leaves[index * kChunkSize]; };
  hash_each_leaf(kernel, algorithm, leaves.size() / kChunkSize, leaf_at, cvs);
}

void hash_leaves_on(const CpuKernel& kernel, const Algorithm& algorithm, std::span<const ByteView> leaves,
                    uint8_t* cvs) {
  hash_each_leaf(kernel, algorithm, leaves.size(), [&](size_t index) { return leaves[index].data(); }, cvs);
}

void run_sponges(const CpuKernel& kernel, const Algorithm& algorithm, std::span<const SpongeJob> jobs) {
  for (size_t first = 0; first < jobs.size(); first += kernel.wide.lanes) {
    // A short input ends before a prefetch within it could help, so prefetch the next group's inputs instead.
    const size_t next = first + kernel.wide.lanes;
    const bool is_short = next < jobs.size() && jobs[first].head_size <= 4096;
    const auto address = [&](size_t index) { return reinterpret_cast<intptr_t>(jobs[index].head); };
    run_group(kernel, algorithm, jobs.subspan(first, std::min(next, jobs.size()) - first),
              is_short ? address(next) - address(first) : kPrefetchDistance);
  }
}

}  // namespace hopsum
