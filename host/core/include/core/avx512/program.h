// Turns rounds into AVX-512 instructions, with their steps in a given order and each value in a register of its own.
//
// A good order keeps 31 or 32 values live. Compilers then spill some twenty a round, which loses what the order gained.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "core/round_steps.h"

namespace hopsum::avx512 {

enum class Code : uint8_t { kMove, kXor, kXorConstant, kRotate, kTernaryLogic };

// `to`, `a` and `b` are registers. Ternary logic reads all three.
struct Instruction {
  Code code;
  uint8_t to, a, b;
  uint8_t number;  // a round's number, a rotation's bits or a truth table, depending on `code`
};

// The round whose steps `order` lists. A shorter list means the form in which theta is folded.
constexpr keccak::Round round_of(std::span<const int> order) {
  return keccak::make_round(order.size() < keccak::kMaxSteps);
}

// Up to twelve rounds. Before and after them, lane n is in register n.
class Program {
 public:
  static constexpr int kMostRounds = 12;

  constexpr Program(std::span<const int> order, int rounds) {
    const keccak::Round round = round_of(order);
    const int first_parity_step = round.size - keccak::kParitySteps;
    for (int lane = 0; lane < 25; ++lane) take_register(keccak::kOutputs + lane, lane);
    add_steps(round, order, first_parity_step, round.size, 0);
    for (int index = 0; index < rounds; ++index) {
      for (int value = 0; value < keccak::kCarried; ++value)
        register_of_[keccak::kInputs + value] = register_of_[keccak::kOutputs + value];
      add_steps(round, order, 0, index == rounds - 1 ? first_parity_step : round.size, index);
    }
    if (fits_) move_lanes_home();
  }

  // False if the order needs more than the 32 registers.
  constexpr bool fits() const { return fits_; }
  constexpr std::span<const Instruction> instructions() const { return {instructions_.data(), size_}; }

 private:
  // Adds the steps of `order` whose index is at least `begin` and below `end`.
  constexpr void add_steps(const keccak::Round& round, std::span<const int> order, int begin, int end,
                           int round_index) {
    for (int value = 0; value < keccak::kCarried; ++value)
      reads_left_[keccak::kOutputs + value] = 1;  // the outputs are read after these steps
    for (int index = begin; index < end; ++index) {
      for (const int value : {round.steps[index].a, round.steps[index].b, round.steps[index].c}) {
        if (value >= 0) ++reads_left_[value];
      }
    }
    for (const int index : order) {
      if (index < begin || index >= end) continue;
      const keccak::Step& step = round.steps[index];
      step.c >= 0 ? add_ternary_logic(step) : add_plain(step, round_index);
    }
  }

  constexpr void add_plain(const keccak::Step& step, int round_index) {
    const int a = read(step.a), b = step.b >= 0 ? read(step.b) : 0;
    const int to = take_register(step.to);
    if (step.op == keccak::Op::kXor) add(Code::kXor, to, a, b, 0);
    if (step.op == keccak::Op::kRotate) add(Code::kRotate, to, a, 0, step.bits);
    if (step.op == keccak::Op::kIota) add(Code::kXorConstant, to, a, 0, round_index);
  }

  // The instruction overwrites its first input. So an input that is not needed again goes first, or else a copy does.
  constexpr void add_ternary_logic(const keccak::Step& step) {
    const std::array inputs{step.a, step.b, step.c};
    int first = 0;
    while (first < 2 && reads_left_[inputs[first]] > 1) ++first;
    const int overwritten = read(inputs[first]);
    const int to = take_register(step.to, overwritten);
    if (to != overwritten) add(Code::kMove, to, overwritten, 0, 0);

    // The truth table is the step's result on these patterns, which stand for the three operands.
    constexpr std::array kPatterns{0xF0, 0xCC, 0xAA};
    const int a = kPatterns[(3 - first) % 3], b = kPatterns[(4 - first) % 3], c = kPatterns[(5 - first) % 3];
    const int table = step.op == keccak::Op::kChi ? a ^ (~b & c) : a ^ b ^ c;
    add(Code::kTernaryLogic, to, read(inputs[(first + 1) % 3]), read(inputs[(first + 2) % 3]), table);
  }

  // Moves lane n back to register n. Each move frees a register for another lane. If no lane can move, they form a
  // cycle, which is broken by moving one to a spare register.
  constexpr void move_lanes_home() {
    for (int astray = 0; astray >= 0;) {
      astray = -1;
      const size_t size_before = size_;
      for (int lane = 0; lane < 25; ++lane) {
        if (is_free(lane)) move_lane(lane, lane);
        if (register_of_[keccak::kOutputs + lane] != lane) astray = lane;
      }
      if (astray >= 0 && size_ == size_before) move_lane(astray, std::countr_zero(free_registers_));
    }
  }

  constexpr void move_lane(int lane, int to) {
    const int from = register_of_[keccak::kOutputs + lane];
    add(Code::kMove, take_register(keccak::kOutputs + lane, to), from, 0, 0);
    free_registers_ |= 1U << from;
  }

  constexpr bool is_free(int number) const { return (free_registers_ >> number & 1) != 0; }

  // The last read of a value frees its register.
  constexpr int read(int value) {
    if (--reads_left_[value] == 0) free_registers_ |= 1U << register_of_[value];
    return register_of_[value];
  }

  constexpr int take_register(int value, int preferred = 0) {
    if (free_registers_ == 0) fits_ = false;
    const int taken = is_free(preferred) ? preferred : std::countr_zero(free_registers_) % 32;
    free_registers_ &= ~(1U << taken);
    return register_of_[value] = taken;
  }

  constexpr void add(Code code, int to, int a, int b, int number) {
    const auto byte = [](int wide) { return static_cast<uint8_t>(wide); };
    instructions_[size_++] = {code, byte(to), byte(a), byte(b), byte(number)};
  }

  std::array<Instruction, 2 * kMostRounds * keccak::kMaxSteps> instructions_{};
  size_t size_ = 0;
  std::array<int, keccak::kValues> register_of_{}, reads_left_{};
  uint32_t free_registers_ = ~0U;
  bool fits_ = true;
};

}  // namespace hopsum::avx512
