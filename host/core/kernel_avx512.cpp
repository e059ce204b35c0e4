// Keccak on AVX-512, with the state held in registers and the rounds as avx512/program.h lays them out.
//
// The compiler is forbidden to use vector registers in this file, which leaves them all to the assembly. A caller
// expects none of them to survive a call.
#include "core/avx512/orders.h"
#include "core/avx512/states.h"
#include "core/kernel.h"
#include "core/leaf.h"
#include "core/prefetch.h"

#ifdef __SSE2__
#error "This file must be compiled with -mno-sse"
#endif

namespace hopsum::avx512 {
namespace {

template <class States, int kRounds>
constexpr Program kProgram(order_for(States::kWidth), kRounds);

template <class States, int kRounds, size_t... kIndices>
HOPSUM_INLINE void emit_program(const uint64_t* constants, std::index_sequence<kIndices...> /*indices*/) {
  // An array and not a fold expression, since Clang refuses one this long.
  [[maybe_unused]] const int in_order[] = {
      (States::template emit<kProgram<States, kRounds>.instructions()[kIndices]>(constants), 0)...};
}

// Runs `kRounds` rounds, starting `rounds` rounds before the end of the permutation.
template <class States, int kRounds>
HOPSUM_INLINE void run_rounds(int rounds) {
  static constexpr keccak::RoundConstants kConstants = keccak::round_constants();
  static_assert(kProgram<States, kRounds>.fits());
  emit_program<States, kRounds>(&kConstants.of[keccak::kMaxRounds - rounds],
                                std::make_index_sequence<kProgram<States, kRounds>.instructions().size()>());
}

// `rounds` must be even. It is not inlined, so that only one copy takes up the instruction cache.
template <class States>
[[gnu::noinline]] void permute(int rounds) {
  for (; rounds > 0 && rounds != 12; rounds -= 2) run_rounds<States, 2>(rounds);
  if (rounds == 12) run_rounds<States, 12>(rounds);
}

template <class States, int kLane, uint64_t kWord>
HOPSUM_INLINE void xor_word() {
  static constexpr uint64_t kInMemory = kWord;
  States::template emit<Instruction{Code::kXorConstant, kLane, kLane, 0, 0}>(&kInMemory);
}

template <class States, int kWords>
HOPSUM_INLINE void xor_block(const uint8_t* const* inputs, size_t offset, ptrdiff_t ahead) {
  States::template xor_input<kWords>(inputs, offset);
  if constexpr (States::kWidth > 1) prefetch_blocks<States::kWidth, kWords>(inputs, offset + ahead);
}

// Does the same as keccak::hash_leaf.
template <class States, int kRateWords>
HOPSUM_INLINE void absorb_leaves(int rounds, const uint8_t* const* inputs) {
  constexpr int kLastWords = keccak::kLeafWords % kRateWords;
  constexpr size_t kLeafSize = size_t{8} * keccak::kLeafWords, kLastOffset = kLeafSize - size_t{8} * kLastWords;
  // Leaves are usually consecutive. So near the end of its leaf, each lane prefetches the leaf that it will hash next.
  constexpr ptrdiff_t kToNextLeaves = kPrefetchDistance + (States::kWidth - 1) * kLeafSize;
  clear_states();
  for (size_t offset = 0; offset < kLastOffset; offset += size_t{8} * kRateWords) {
    xor_block<States, kRateWords>(inputs, offset,
                                  offset + kPrefetchDistance < kLeafSize ? kPrefetchDistance : kToNextLeaves);
    permute<States>(rounds);
  }
  xor_block<States, kLastWords>(inputs, kLastOffset, kToNextLeaves);
  xor_word<States, kLastWords, keccak::kLeafDomain>();
  xor_word<States, kRateWords - 1, keccak::kLastPaddingBit>();
  permute<States>(rounds);
}

template <class States>
void absorb(uint64_t* states, size_t rate, int rounds, const uint8_t* const* inputs, size_t blocks, ptrdiff_t ahead) {
  States::load(states);
  for (size_t offset = 0; offset < blocks * rate; offset += rate) {
    rate == 168 ? xor_block<States, 21>(inputs, offset, ahead) : xor_block<States, 17>(inputs, offset, ahead);
    permute<States>(rounds);
  }
  States::store(states);
}

template <class States>
void hash_leaves(uint64_t* states, size_t rate, int rounds, const uint8_t* const* inputs) {
  rate == 168 ? absorb_leaves<States, 21>(rounds, inputs) : absorb_leaves<States, 17>(rounds, inputs);
  States::template store<8>(states);
}

template <class States>
void permute_in_memory(uint64_t* states, int rounds) {
  States::load(states);
  if (rounds % 2 != 0) run_rounds<States, 1>(rounds--);
  permute<States>(rounds);
  States::store(states);
}

template <class States>
constexpr LaneFunctions kFunctions{States::kWidth, permute_in_memory<States>, absorb<States>, hash_leaves<States>};

}  // namespace

void feed_koala_forward(uint64_t* states);  // in koala_avx512.cpp

}  // namespace hopsum::avx512

namespace hopsum {

extern const CpuKernel kAvx512Kernel{"avx512",
                                     avx512::kFunctions<avx512::OneState>,
                                     avx512::kFunctions<avx512::EightStates>,
                                     {8, avx512::feed_koala_forward},
                                     &checksums::kAvx512};

}  // namespace hopsum
