// Keccak states that live in vector registers 0 to 24, one for each lane, and the assembly that works on them.
//
// The assembly uses those registers without telling the compiler. So the compiler must use no vector register between a
// load and the store that follows it: see kernel_avx512.cpp.
#pragma once

#include <cstddef>

#include "core/avx512/program.h"

// Has the assembler repeat `text` with \n as each lane's number.
#define HOPSUM_EACH_LANE(text) \
  ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24\n" text "\n.endr"

// An instruction's text must be a string literal, so a macro builds it for each size of register: "zmm" or "xmm".
#define HOPSUM_EMIT(mm, broadcast)                                                                          \
  HOPSUM_EMIT_IF(kMove, "vmovdqa64 %%" mm "%c[a], %%" mm "%c[to]");                                         \
  HOPSUM_EMIT_IF(kXor, "vpxorq %%" mm "%c[b], %%" mm "%c[a], %%" mm "%c[to]");                              \
  HOPSUM_EMIT_IF(kXorConstant, "vpxorq 8*%c[n](%[constants])" broadcast ", %%" mm "%c[a], %%" mm "%c[to]"); \
  HOPSUM_EMIT_IF(kRotate, "vprolq %[n], %%" mm "%c[a], %%" mm "%c[to]");                                    \
  HOPSUM_EMIT_IF(kTernaryLogic, "vpternlogq %[n], %%" mm "%c[b], %%" mm "%c[a], %%" mm "%c[to]")
#define HOPSUM_EMIT_IF(name, text)      \
  if constexpr (kIt.code == Code::name) \
  asm volatile(                         \
      text ::[to] "n"(+kIt.to), [a] "n"(+kIt.a), [b] "n"(+kIt.b), [n] "n"(+kIt.number), [constants] "r"(constants))

namespace hopsum::avx512 {

HOPSUM_INLINE void clear_states() { asm volatile(HOPSUM_EACH_LANE("vpxorq %xmm\\n, %xmm\\n, %xmm\\n")); }

// Eight states, one in each word of the registers. Their layout in memory is that of LaneFunctions.
struct EightStates {
  static constexpr int kWidth = 8;

  template <Instruction kIt>
  HOPSUM_INLINE static void emit(const uint64_t* constants) {
    HOPSUM_EMIT("zmm", "%{1to8%}");
  }

  HOPSUM_INLINE static void load(const uint64_t* states) {
    asm volatile(HOPSUM_EACH_LANE("vmovdqu64 64*\\n(%0), %%zmm\\n")::"r"(states) : "memory");
  }

  template <int kLanes = 25>
  HOPSUM_INLINE static void store(uint64_t* states) {
    asm volatile(HOPSUM_EACH_LANE(".if \\n < %c1\nvmovdqu64 %%zmm\\n, 64*\\n(%0)\n.endif") "\nvzeroupper" ::"r"(states),
                 "n"(kLanes)
                 : "memory");
  }

  // XORs `kWords` words, from `offset` bytes into each input, into the first lanes.
  template <int kWords, int kFirst = 0>
  HOPSUM_INLINE static void xor_input(const uint8_t* const* inputs, size_t offset) {
    if constexpr (kFirst + 4 <= kWords) {
      xor_four_words<kFirst>(inputs, offset);
      xor_input<kWords, kFirst + 4>(inputs, offset);
    } else if constexpr (kFirst < kWords) {
      static_assert(kFirst + 1 == kWords);
      xor_four_words<kWords - 4, true>(inputs, offset);
    }
  }

 private:
  // Wide loads and a transpose, in the seven registers that the state leaves free.
  template <int kFirst, bool kOnlyTheLast = false>
  HOPSUM_INLINE static void xor_four_words(const uint8_t* const* inputs, size_t offset) {
    join<25, kFirst>(inputs[0], inputs[2], offset);
    join<26, kFirst>(inputs[1], inputs[3], offset);
    join<27, kFirst>(inputs[4], inputs[6], offset);
    join<28, kFirst>(inputs[5], inputs[7], offset);
    if constexpr (!kOnlyTheLast) {
      asm volatile("vpunpcklqdq %zmm26, %zmm25, %zmm29\nvpunpcklqdq %zmm28, %zmm27, %zmm30");
      xor_shuffled<kFirst, 0x88>();
      xor_shuffled<kFirst + 2, 0xDD>();
    }
    asm volatile("vpunpckhqdq %zmm26, %zmm25, %zmm29\nvpunpckhqdq %zmm28, %zmm27, %zmm30");
    if constexpr (!kOnlyTheLast) xor_shuffled<kFirst + 1, 0x88>();
    xor_shuffled<kFirst + 3, 0xDD>();
  }

  // Loads four words from each of two inputs into the two halves of a register.
  template <int kRegister, int kFirst>
  HOPSUM_INLINE static void join(const uint8_t* low, const uint8_t* high, size_t offset) {
    asm volatile(
        "vmovdqu64 8*%c[first](%[low],%[offset]), %%ymm%c[to]\n"
        "vinserti64x4 $1, 8*%c[first](%[high],%[offset]), %%zmm%c[to], %%zmm%c[to]" ::[to] "n"(kRegister),
        [first] "n"(kFirst), [low] "r"(low), [high] "r"(high), [offset] "r"(offset));
  }

  // XORs the even or the odd quarters of zmm29 and zmm30 into a lane.
  template <int kLane, int kQuarters>
  HOPSUM_INLINE static void xor_shuffled() {
    asm volatile("vshufi64x2 %1, %%zmm30, %%zmm29, %%zmm31\nvpxorq %%zmm31, %%zmm%c0, %%zmm%c0" ::"n"(kLane),
                 "n"(kQuarters));
  }
};

// One state, in the low word of each register. Unlike scalar code, this has 32 registers and three-input logic.
struct OneState {
  static constexpr int kWidth = 1;

  template <Instruction kIt>
  HOPSUM_INLINE static void emit(const uint64_t* constants) {
    HOPSUM_EMIT("xmm", "%{1to2%}");
  }

  HOPSUM_INLINE static void load(const uint64_t* state) {
    asm volatile(HOPSUM_EACH_LANE("vmovq 8*\\n(%0), %%xmm\\n")::"r"(state) : "memory");
  }

  template <int kLanes = 25>
  HOPSUM_INLINE static void store(uint64_t* state) {
    asm volatile(HOPSUM_EACH_LANE(".if \\n < %c1\nvmovq %%xmm\\n, 8*\\n(%0)\n.endif")::"r"(state), "n"(kLanes)
                 : "memory");
  }

  template <int kWords>
  HOPSUM_INLINE static void xor_input(const uint8_t* const* inputs, size_t offset) {
    asm volatile(HOPSUM_EACH_LANE(".if \\n < %c1\nvpxorq 8*\\n(%0)%{1to2%}, %%xmm\\n, %%xmm\\n\n.endif")::"r"(
                     inputs[0] + offset),
                 "n"(kWords));
  }
};

}  // namespace hopsum::avx512
