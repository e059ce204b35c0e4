#include "hopsum/koala.h"

#include <cmath>
#include <cstring>

#include "core/kernels.h"

namespace hopsum::test {
namespace {

koala::State state_of(ByteView bytes) {
  koala::State state{};
  std::ranges::copy(bytes, state.begin());
  return state;
}

std::vector<uint64_t> blocks_of(const Bytes& bytes) {
  std::vector<uint64_t> blocks((bytes.size() + 7) / 8);
  std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(blocks.data()));
  return blocks;
}

TEST(Koala, GivesTheAuthorsAnswers) {
  for (const std::string& line : data_lines("koala_answers.txt")) {
    std::string kind, first, second, third, fourth;
    std::istringstream(line) >> kind >> first >> second >> third >> fourth;
    if (kind == "permutation") {
      EXPECT_EQ(hex(koala::permute(state_of(from_hex(second)), std::stoi(first))), third) << line;
    } else if (kind == "prf") {
      EXPECT_EQ(hex(koala::prf(state_of(from_hex(first)), blocks_of(from_hex(second)))), third) << line;
    } else {
      Bytes stream(32);
      koala::keystream(state_of(from_hex(first)), blocks_of(from_hex(second.substr(4))), stream, std::stoull(third));
      EXPECT_EQ(hex(stream), fourth) << line;
    }
  }
}

TEST(Koala, LaysOutAKeyAndAnIdentifier) {
  EXPECT_EQ(hex(koala::initial_string(pattern(16), {})), hex(pattern(16)) + std::string(30, '0') + "f200");
  EXPECT_EQ(hex(koala::initial_string(pattern(30), Bytes{0xAB})), hex(pattern(30)) + "ab1200");
  EXPECT_EQ(hex(koala::initial_string(pattern(24), from_hex("0001020304050601"))),
            hex(pattern(24)) + "000102030405067300");
  EXPECT_EQ(hex(koala::initial_string(pattern(32))), hex(pattern(32)) + "00");
  EXPECT_THAT([] { koala::initial_string(pattern(31)); }, fails_with("exactly 32"));
  EXPECT_THAT([] { koala::initial_string(pattern(16), pattern(16)); }, fails_with("249 bits"));
  EXPECT_THAT([] { koala::prf({}, {}); }, fails_with("at least one block"));
  EXPECT_THAT([] { koala::permute(state_of(Bytes(33, 2))); }, fails_with("257 bits"));
}

TEST(Koala, PadsByteStrings) {
  const koala::State initial = koala::initial_string(random_bytes(32));
  for (size_t size = 0; size <= 25; ++size) {
    Bytes input = random_bytes(size, size);
    koala::Prf prf(initial);
    prf.absorb(ByteView(input).first(size / 3));
    prf.absorb(ByteView(input).subspan(size / 3));
    input.push_back(0x01);
    EXPECT_EQ(hex(prf.tag()), hex(koala::prf(initial, blocks_of(input))).substr(0, 64)) << size;
  }
}

TEST(Koala, KeystreamIsThePrfOfTheNonceAndACounter) {
  const koala::State initial = koala::initial_string(random_bytes(32));
  const uint64_t nonce = 77;
  Bytes stream(32 * 600 + 5);
  koala::keystream(initial, std::span(&nonce, 1), stream, 3);
  std::string expected;
  for (uint64_t block = 3; block < 604; ++block)
    expected += hex(koala::prf(initial, std::array{nonce, block})).substr(0, 64);
  EXPECT_EQ(hex(stream), expected.substr(0, 2 * stream.size()));
  EXPECT_THAT([&] { koala::keystream(initial, {}, stream, UINT64_MAX - 1); }, fails_with("2^64"));
}

// Dependence, weight and entropy of a one-bit difference, as in the paper's Table 5 but with the specified theta.
TEST(Koala, DiffusesAsExpected) {
  struct Row {
    int dependence;
    double weight, entropy;
  };
  constexpr Row kTable[] = {{9, 6.00, 6.00}, {81, 36.00, 65.20}, {251, 108.02, 232.20}, {257, 128.34, 256.99}};
  constexpr int kSamples = 1 << 16;
  std::mt19937_64 random(6);
  for (int rounds = 1; rounds <= 4; ++rounds) {
    std::array<int, 257> flips{};
    for (int sample = 0; sample < kSamples; ++sample) {
      koala::State state;
      std::ranges::generate(state, std::ref(random));
      state.back() &= 1;
      const koala::State before = koala::permute(state, rounds);
      state[0] ^= 1;
      const koala::State after = koala::permute(state, rounds);
      for (int bit = 0; bit < 257; ++bit) flips[bit] += ((before[bit / 8] ^ after[bit / 8]) >> (bit % 8)) & 1;
    }
    Row measured{};
    for (const int count : flips) {
      const double p = static_cast<double>(count) / kSamples;
      measured.dependence += count > 0 ? 1 : 0;
      measured.weight += p;
      if (p > 0 && p < 1) measured.entropy -= p * std::log2(p) + (1 - p) * std::log2(1 - p);
    }
    EXPECT_EQ(measured.dependence, kTable[rounds - 1].dependence);
    EXPECT_NEAR(measured.weight, kTable[rounds - 1].weight, 0.3);
    EXPECT_NEAR(measured.entropy, kTable[rounds - 1].entropy, 0.3);
  }
}

class KoalaOn : public KernelTest {};
INSTANTIATE_TEST_SUITE_P(Kernels, KoalaOn, ::testing::ValuesIn(kernel_names()));

TEST_P(KoalaOn, BatchEqualsOneAtATime) {
  const koala::State initial = koala::initial_string(random_bytes(32));
  const Bytes data = random_bytes(2000);
  std::vector<ByteView> inputs;
  std::string expected;
  for (size_t index = 0; index < 1100; ++index) {
    inputs.emplace_back(&data[index], index % 2 == 0 ? 32 : index % 41);
    koala::Prf prf(initial);
    prf.absorb(inputs.back());
    expected += hex(prf.tag());
  }
  EXPECT_EQ(hex(koala::tag_batch(initial, inputs, kernel())), expected);
}

}  // namespace
}  // namespace hopsum::test
