#include "order_round/machine_code.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "core/avx512/states.h"

namespace hopsum::bench {
namespace {

constexpr size_t kCodeSize = 32 << 10;

}  // namespace

MachineCode::MachineCode(int states)
    : states_(states),
      start_(static_cast<uint8_t*>(
          mmap(nullptr, kCodeSize, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
  if (start_ == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map memory for code");
}

MachineCode::~MachineCode() { munmap(start_, kCodeSize); }

void MachineCode::assemble(std::span<const int> order) {
  const avx512::Program program(order, avx512::Program::kMostRounds);
  end_ = start_;
  for (const avx512::Instruction& instruction : program.instructions()) emit(instruction);
  append({0xC3});  // ret
}

double MachineCode::nanoseconds_a_block(int tries) const {
  constexpr int kBlocks = 32, kRateWords = 21;
  static const uint8_t input[8 * kRateWords] = {};
  const uint8_t* const inputs[] = {input, input, input, input, input, input, input, input};
  const uint64_t constants[avx512::Program::kMostRounds] = {1};
  const auto run = reinterpret_cast<void (*)(const uint64_t*)>(start_);
  std::chrono::nanoseconds least = std::chrono::nanoseconds::max();
  for (; tries > 0; --tries) {
    const auto start = std::chrono::steady_clock::now();
    for (int block = 0; block < kBlocks; ++block) {
      states_ == 8 ? avx512::EightStates::xor_input<kRateWords>(inputs, 0)
                   : avx512::OneState::xor_input<kRateWords>(inputs, 0);
      run(constants);
    }
    least = std::min(least, std::chrono::steady_clock::now() - start);
  }
  return static_cast<double>(least.count()) / kBlocks;
}

void MachineCode::emit(const avx512::Instruction& instruction) {
  constexpr Opcode kMove{1, 0x6F}, kXor{1, 0xEF}, kRotate{1, 0x72}, kTernaryLogic{3, 0x25};
  constexpr int kLeft = 1, kFirstArgument = 7;
  const auto [code, to, a, b, number] = instruction;
  switch (code) {
    case avx512::Code::kMove:
      return emit_on_registers(kMove, to, 0, a);
    case avx512::Code::kXor:
      return emit_on_registers(kXor, to, a, b);
    case avx512::Code::kXorConstant:
      emit_prefix(kXor, to, a, kFirstArgument, true);
      return append({0b01 << 6 | (to & 7) << 3 | kFirstArgument, number});  // the offset counts words
    case avx512::Code::kRotate:
      emit_on_registers(kRotate, kLeft, to, a);
      return append({number});
    case avx512::Code::kTernaryLogic:
      emit_on_registers(kTernaryLogic, to, a, b);
      return append({number});
  }
}

void MachineCode::emit_on_registers(Opcode opcode, int reg, int second, int third) {
  emit_prefix(opcode, reg, second, third, false);
  append({0b11 << 6 | (reg & 7) << 3 | (third & 7)});
}

// Emits the EVEX prefix, for 64-bit elements and no mask, and then the opcode. EVEX stores register bits inverted.
void MachineCode::emit_prefix(Opcode opcode, int reg, int second, int third, bool broadcasts) {
  const auto inverse = [](int number, int bit) { return ~number >> bit & 1; };
  append({0x62,
          inverse(reg, 3) << 7 | inverse(third, 4) << 6 | inverse(third, 3) << 5 | inverse(reg, 4) << 4 | opcode.map,
          0b1'0000'1'01 | (~second & 15) << 3,
          (states_ == 8 ? 2 << 5 : 0) | (broadcasts ? 1 << 4 : 0) | inverse(second, 4) << 3, opcode.code});
}

void MachineCode::append(std::initializer_list<int> bytes) { end_ = std::ranges::copy(bytes, end_).out; }

}  // namespace hopsum::bench
