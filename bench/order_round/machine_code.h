#pragma once

#include <initializer_list>

#include "core/avx512/program.h"

namespace hopsum::bench {

// Twelve rounds, assembled at run time. That takes microseconds, where the compiler would take seconds.
class MachineCode {
 public:
  // For 8 states or 1.
  explicit MachineCode(int states);
  MachineCode(const MachineCode&) = delete;
  MachineCode& operator=(const MachineCode&) = delete;
  ~MachineCode();

  void assemble(std::span<const int> order);

  // The time to absorb one block and run the rounds, as the best of `tries`.
  double nanoseconds_a_block(int tries) const;

 private:
  struct Opcode {
    int map, code;
  };

  void emit(const avx512::Instruction& instruction);
  void emit_on_registers(Opcode opcode, int reg, int second, int third);
  void emit_prefix(Opcode opcode, int reg, int second, int third, bool broadcasts);
  void append(std::initializer_list<int> bytes);

  const int states_;
  uint8_t *start_, *end_ = nullptr;
};

}  // namespace hopsum::bench
