// The inner loops, one at a time, for tuning.
#include <benchmark/benchmark.h>

#include <fstream>

#include "dedup/chunks/chunker.h"
#include "dedup/decide/sketcher.h"
#include "hopsum/engine.h"
#include "hopsum/hopmac.h"
#include "hopsum/koala.h"

#ifdef HOPSUM_HAS_XKCP
extern "C" int KT128(const uint8_t* input, size_t size, uint8_t* output, size_t length, const uint8_t* custom,
                     size_t custom_size);
#endif

namespace hopsum {
namespace {

void add(const std::string& name, const std::vector<int64_t>& sizes, const std::function<void(ByteView)>& work) {
  auto* added = benchmark::RegisterBenchmark(name, [work](benchmark::State& state) {
    const Bytes input = hash({}, {kTurboShake128, static_cast<uint64_t>(state.range(0))});
    while (state.KeepRunning()) work(input);
    state.SetBytesProcessed(state.iterations() * state.range(0));
  });
  for (const int64_t size : sizes) added->Arg(size);
}

// bench/python_native.py compares hash_column with this.
void hash_million_items(benchmark::State& state) {
  constexpr size_t kItemSize = 500;
  const Bytes data(1'000'000 * kItemSize, 'x');
  std::vector<ByteView> items;
  for (size_t start = 0; start < data.size(); start += kItemSize) items.emplace_back(&data[start], kItemSize);
  Engine engine;
  engine.hash_batch(items);
  while (state.KeepRunning()) engine.hash_batch(items);
}

// bench/near.py gives it a file of texts with a zero byte between them.
void sign_texts(benchmark::State& state, const char* path) {
  std::ifstream file(path);
  std::vector<std::string> texts;
  for (std::string text; std::getline(file, text, '\0');) texts.push_back(text);
  dedup::Sketcher sketcher({.near = 0.8}, nullptr);
  for (Bytes sketches; state.KeepRunning(); sketches.clear()) {
    for (const std::string& text : texts) sketcher.append(text, {}, sketches);
  }
}

void add_all() {
  if (const char* path = std::getenv("HOPSUM_TEXTS")) benchmark::RegisterBenchmark("signatures", sign_texts, path);
  benchmark::RegisterBenchmark("million-items", hash_million_items)->Iterations(1)->UseRealTime();
  const std::vector<int64_t> sizes{64, 1024, 8000, 32768, 1 << 20};
  for (const Algorithm& algorithm : std::span(kAlgorithms).first(5)) {
    add(std::string(algorithm.name), sizes, [&](ByteView input) { hash(input, {algorithm}); });
  }
#ifdef HOPSUM_HAS_XKCP
  const auto xkcp = [](ByteView input) {
    Bytes digest(32);
    KT128(input.data(), input.size(), digest.data(), digest.size(), nullptr, 0);
    return digest;
  };
  if (xkcp(bytes_of("abc")) != hash(bytes_of("abc"))) throw std::runtime_error("XKCP gives another digest");
  add("xkcp-kt128", sizes, xkcp);
#endif
  add("hopmac", sizes, [](ByteView input) { hopmac(input.first(32), input); });
  add("koala", {64, 1 << 16}, [](ByteView input) { koala::Prf(koala::initial_string(input.first(32))).absorb(input); });
  add("koala-keystream", {1 << 20}, [](ByteView input) {
    Bytes stream(input.size());
    koala::keystream(koala::initial_string(input.first(32)), {}, stream);
  });
  add("keccak-p-12", {200, 200 * 64}, [](ByteView input) {
    std::vector<KeccakState> states(input.size() / sizeof(KeccakState));
    keccak_p(states, 12);
  });
  add("chunk-boundaries", {256 << 10}, [](ByteView input) {
    std::vector<dedup::Chunker::Boundary> found;
    dedup::Chunker(65536).find_boundaries(input, 0, found);
  });
}

}  // namespace
}  // namespace hopsum

int main(int argc, char** argv) {
  hopsum::add_all();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
