#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

namespace hopsum {

// Whole blocks that one state is to take, in order.
struct LaneRun {
  void* state;
  std::span<const uint8_t> blocks, later_blocks = {};
};

struct LaneShape {
  size_t lanes, state_words, block_size;
  size_t fewest;  // runs that are worth a call
};

// Gives each lane a run, and the next one when that ends, until too few are left. Those keep what they have not taken.
// `compress` is as checksums::Compressor::run.
template <class Word>
void run_in_lanes(std::span<LaneRun> runs, const LaneShape& shape, auto compress) {
  constexpr size_t kMostLanes = 16, kMostWords = 25;
  const auto has_blocks = [](LaneRun& run) {
    if (run.blocks.empty()) run.blocks = std::exchange(run.later_blocks, {});
    return !run.blocks.empty();
  };
  size_t left = std::ranges::count_if(runs, has_blocks);
  if (left < shape.fewest) return;

  alignas(64) Word states[kMostWords * kMostLanes];
  std::fill_n(states, shape.state_words * shape.lanes, 0);
  LaneRun* in_lane[kMostLanes] = {};
  const auto leave = [&](size_t lane) {
    auto* state = static_cast<uint8_t*>(std::exchange(in_lane[lane], nullptr)->state);
    for (size_t word = 0; word < shape.state_words; ++word)
      std::memcpy(state + word * sizeof(Word), &states[word * shape.lanes + lane], sizeof(Word));
  };
  for (auto next = runs.begin(); left >= shape.fewest;) {
    const uint8_t *inputs[kMostLanes], *any_input = nullptr;
    size_t size = SIZE_MAX;
    for (size_t lane = 0; lane < shape.lanes; ++lane) {
      for (; in_lane[lane] == nullptr && next != runs.end(); ++next) {
        if (next->blocks.empty()) continue;
        in_lane[lane] = &*next;
        const auto* state = static_cast<const uint8_t*>(next->state);
        for (size_t word = 0; word < shape.state_words; ++word)
          std::memcpy(&states[word * shape.lanes + lane], state + word * sizeof(Word), sizeof(Word));
      }
      if (in_lane[lane] == nullptr) continue;
      any_input = in_lane[lane]->blocks.data();
      size = std::min(size, in_lane[lane]->blocks.size());
    }
    // An idle lane takes a busy lane's input, and its state is ignored.
    for (size_t lane = 0; lane < shape.lanes; ++lane)
      inputs[lane] = in_lane[lane] != nullptr ? in_lane[lane]->blocks.data() : any_input;
    compress(states, inputs, size / shape.block_size);
    for (size_t lane = 0; lane < shape.lanes; ++lane) {
      if (in_lane[lane] == nullptr) continue;
      in_lane[lane]->blocks = in_lane[lane]->blocks.subspan(size);
      if (has_blocks(*in_lane[lane])) continue;
      leave(lane);
      --left;
    }
  }
  for (size_t lane = 0; lane < shape.lanes; ++lane) {
    if (in_lane[lane] != nullptr) leave(lane);
  }
}

}  // namespace hopsum
