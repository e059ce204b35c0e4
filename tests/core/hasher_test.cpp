#include "core/batch_plan.h"
#include "core/kernels.h"
#include "core/self_test.h"
#include "helpers/reference.h"
#include "hopsum/hopmac.h"

namespace hopsum::test {
namespace {

class HasherOn : public KernelTest {
 protected:
  static Bytes in_pieces(ByteView message, const Parameters& parameters, const std::function<size_t()>& next_size) {
    Hasher hasher(parameters.algorithm, kernel());
    while (!message.empty()) {
      const size_t size = std::min(message.size(), next_size());
      hasher.absorb(message.first(size));
      message = message.subspan(size);
    }
    hasher.finish(parameters.customization, parameters.domain);
    Bytes output(parameters.length);
    for (MutableBytes rest = output; !rest.empty();) {
      const size_t size = std::clamp<size_t>(next_size(), 1, rest.size());
      hasher.squeeze(rest.first(size));
      rest = rest.subspan(size);
    }
    return output;
  }

  static Bytes at_once(ByteView message, const Parameters& parameters) {
    Hasher hasher(parameters.algorithm, kernel());
    hasher.finish_with(message, parameters.customization, parameters.domain);
    Bytes output(parameters.length);
    hasher.squeeze(output);
    return output;
  }
};
INSTANTIATE_TEST_SUITE_P(Kernels, HasherOn, ::testing::ValuesIn(kernel_names()));

TEST_P(HasherOn, GivesTheKnownAnswers) {
  EXPECT_NO_THROW(self_test(kernel()));
  for (const KnownAnswer& answer : known_answers()) {
    if (answer.message.size() > 2 * kMiB && &kernel() != &best_cpu_kernel()) continue;
    EXPECT_TRUE(answer.matches(at_once(answer.message, answer.parameters))) << answer.line;
    if (answer.message.size() > 100'000) continue;
    EXPECT_TRUE(answer.matches(in_pieces(answer.message, answer.parameters, [] { return 1; }))) << answer.line;
  }
}

// Catches a domain byte that ends a block, in a lone node and in a last leaf.
TEST_P(HasherOn, MatchesTheReferenceAtEveryOffsetInABlock) {
  const Bytes data = random_bytes(kChunkSize + 400);
  for (const Algorithm& algorithm : kKeccakFunctions) {
    for (size_t extra = 0; extra <= 2 * algorithm.rate + 2; ++extra) {
      for (const size_t size : {extra, kChunkSize - 3 + extra / 2}) {
        const ByteView message(data.data(), size);
        ASSERT_EQ(at_once(message, {algorithm}), expected_digest(message, {algorithm}))
            << algorithm.name << " " << size;
      }
    }
  }
}

// The suffix moves each boundary: of a chunk, of a SIMD group, and of the length encoding itself.
TEST_P(HasherOn, MatchesTheReferenceAroundChunksForAnyCustomizationAndSplit) {
  std::mt19937_64 random(2);
  const Bytes data = random_bytes(19 * kChunkSize);
  for (const Algorithm& algorithm : kTrees) {
    for (const size_t chunks : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 16, 17}) {
      for (const size_t custom_size : {0, 1, 255, 256, 8189, 8190, 20000}) {
        const size_t back = random() % 2 == 0 ? random() % 4 : custom_size % kChunkSize + random() % 5;
        const ByteView message(data.data(), chunks * kChunkSize - std::min(back, chunks * kChunkSize) + random() % 2);
        const Parameters parameters{algorithm, 1 + random() % 400, random_bytes(custom_size, chunks)};
        SCOPED_TRACE(::testing::Message() << algorithm.name << " " << message.size() << " " << custom_size);
        const Bytes expected = expected_digest(message, parameters);
        ASSERT_EQ(at_once(message, parameters), expected);
        ASSERT_EQ(in_pieces(message, parameters, [&] { return random() % (size_t{2} << random() % 17); }), expected);
      }
    }
  }
}

TEST_P(HasherOn, HashesBatchesOfMixedSizesAtAnyOffset) {
  std::mt19937_64 random(3);
  const Bytes data = random_bytes(40'000);
  std::vector<ByteView> messages;
  for (const size_t size : {0, 0, 1, 134, 135, 136, 166, 167, 168, 8190, 8191, 8192, 8193, 16383, 16384, 33000}) {
    messages.emplace_back(data.data() + random() % 64, size);
    messages.emplace_back(data.data() + random() % 64, random() % 3000);
  }
  for (const Algorithm& algorithm : kKeccakFunctions) {
    for (const size_t custom_size : {0, 5, 9000}) {
      Parameters parameters{algorithm, custom_size == 5 ? 403U : 32U};
      if (algorithm.is_tree()) parameters.customization = pattern(custom_size);
      if (!algorithm.is_tree()) parameters.domain = 1 + custom_size % 127;
      Bytes expected, digests(messages.size() * parameters.length);
      for (const ByteView message : messages) reference::append(expected, expected_digest(message, parameters));
      hash_batch_on(kernel(), parameters, messages, digests.data());
      ASSERT_EQ(digests, expected) << algorithm.name << " " << custom_size;
    }
  }
}

TEST_P(HasherOn, TakesZerosAndChainingValuesInPlaceOfData) {
  for (const Algorithm& algorithm : kTrees) {
    Bytes message(400 * kChunkSize + 77);
    const Bytes island = random_bytes(3 * kChunkSize);
    std::ranges::copy(island, &message[370 * kChunkSize]);
    message[100] = 1;

    Hasher hasher(algorithm, kernel());
    hasher.absorb(ByteView(message).first(101));
    hasher.absorb_zeros(370 * kChunkSize - 101);
    hasher.absorb_chaining_values(hash_leaves(island, algorithm));
    hasher.absorb_zeros(message.size() - hasher.size());
    hasher.finish();
    Bytes digest(algorithm.default_length);
    hasher.squeeze(digest);
    EXPECT_EQ(digest, expected_digest(message, {algorithm}));
    EXPECT_EQ(at_once(message, {algorithm}), digest);
  }
}

TEST(Reference, GivesTheKnownAnswers) {
  for (const KnownAnswer& answer : known_answers()) {
    if (answer.message.size() > 2 * kMiB) continue;
    EXPECT_TRUE(answer.matches(expected_digest(answer.message, answer.parameters))) << answer.line;
  }
}

TEST(Hasher, RefusesMisuse) {
  Bytes output(1);
  Hasher hasher;
  EXPECT_THAT([&] { hasher.squeeze(output); }, fails_with("before the end"));
  EXPECT_THAT([&] { hasher.absorb_chaining_values(Bytes(32)); }, fails_with("non-zero multiple"));
  hasher.absorb_zeros(kChunkSize);
  EXPECT_THAT([&] { hasher.absorb_chaining_values(Bytes(33)); }, fails_with("whole number"));
  EXPECT_THAT([&] { hasher.absorb_zeros(UINT64_MAX); }, fails_with("2^64"));
  EXPECT_THAT([&] { hasher.finish({}, 0x1F); }, fails_with("no domain"));
  hasher.finish();
  EXPECT_THAT([&] { hasher.absorb({}); }, fails_with("after the end"));
  EXPECT_THAT([&] { hasher.finish(); }, fails_with("after the end"));
  EXPECT_THAT([&] { hasher.squeeze({}); }, fails_with("at least 1"));

  EXPECT_THAT([] { hash({}, {kKt128, 0}); }, fails_with("at least 1"));
  EXPECT_THAT([] { hash({}, {kTurboShake128, 32, {1}}); }, fails_with("no customization"));
  EXPECT_THAT([] { hash({}, {kTurboShake128, 32, {}, 0x00}); }, fails_with("01 to 7F"));
  EXPECT_THAT([] { hash({}, {kTurboShake256, 32, {}, 0x80}); }, fails_with("01 to 7F"));
  EXPECT_THAT([] { hash({}, {kKoala}); }, fails_with("needs a key"));
}

TEST(Hasher, CopiesCarryOnAndResetStartsOver) {
  for (const Algorithm& algorithm : kKeccakFunctions) {
    const Bytes message = random_bytes(70'000);
    Hasher original(algorithm);
    original.absorb(ByteView(message).first(69'000));
    Hasher copy = original;
    original.reset();
    original.finish_with(bytes_of("abc"));
    copy.finish_with(ByteView(message).subspan(69'000));
    Bytes digest(algorithm.default_length);
    copy.squeeze(digest);
    EXPECT_EQ(digest, expected_digest(message, {algorithm}));
    original.squeeze(digest);
    EXPECT_EQ(digest, expected_digest(bytes_of("abc"), {algorithm}));
  }
}

TEST(KeccakP, MatchesTheReferenceForEveryRoundCountAndBatchSize) {
  std::mt19937_64 random(4);
  for (int rounds = 1; rounds <= 24; ++rounds) {
    std::vector<KeccakState> states(rounds);
    for (KeccakState& state : states) std::ranges::generate(state, std::ref(random));
    std::vector<KeccakState> expected = states;
    for (KeccakState& state : expected) reference::keccak_p(state, rounds);
    keccak_p(states, rounds);
    EXPECT_EQ(states, expected) << rounds;
  }
  KeccakState state{};
  EXPECT_THAT([&] { keccak_p(state, 0); }, fails_with("1 to 24"));
  EXPECT_THAT([&] { keccak_p(state, 25); }, fails_with("1 to 24"));
  // XKCP's KeccakF-1600-IntermediateValues.txt.
  keccak_p(state, 24);
  EXPECT_EQ(state.front(), 0xF1258F7940E1DDE7);
  EXPECT_EQ(state.back(), 0xEAF1FF7B5CECA249);
}

TEST(HopMac, IsTheKeyHashedWithTheMessagesDigest) {
  const Bytes message = random_bytes(20'000), custom = pattern(9);
  for (const Algorithm& algorithm : {kKt128, kKt256}) {
    for (const size_t key_size : {1, 32, 9000}) {
      const Bytes key = random_bytes(key_size, 5);
      const Bytes inner = expected_digest(message, {algorithm, algorithm.cv_size, custom});
      EXPECT_EQ(hopmac(key, message, {algorithm, 48, custom}), expected_digest(key, {algorithm, 48, inner}));
    }
  }
  EXPECT_THAT([&] { hopmac({}, message); }, fails_with("key is empty"));
  EXPECT_THAT([&] { hopmac(custom, message, {kM14}); }, fails_with("KT128 and KT256"));
  EXPECT_TRUE(equal_in_constant_time(message, Bytes(message)));
  EXPECT_FALSE(equal_in_constant_time(bytes_of("ab"), bytes_of("aa")));
  EXPECT_FALSE(equal_in_constant_time(bytes_of("ab"), bytes_of("a")));
}

}  // namespace
}  // namespace hopsum::test
