// MD5, SHA-1, SHA-2 and SHA3-256 against OpenSSL, on every instruction set and through the engine.
#include "checksums/checksums.h"

#include <openssl/evp.h>

#include "core/batch_plan.h"
#include "core/kernels.h"
#include "helpers/fake_device.h"

namespace hopsum::test {
namespace {

constexpr std::array kChecksums{kMd5, kSha1, kSha256, kSha512, kSha3Of256Bits};

Bytes by_openssl(const Algorithm& algorithm, ByteView message) {
  Bytes digest(algorithm.default_length);
  EXPECT_EQ(EVP_Q_digest(nullptr, std::string(algorithm.tag).c_str(), nullptr, message.data(), message.size(),
                         digest.data(), nullptr),
            1);
  return digest;
}

Bytes by_references(const Algorithm& several, ByteView message) {
  Bytes output;
  for (const auto& [algorithm, offset, length] : members_of(several)) {
    const Bytes part =
        algorithm.has_fixed_length() ? by_openssl(algorithm, message) : expected_digest(message, {algorithm, length});
    output.insert(output.end(), part.begin(), part.end());
  }
  return output;
}

Bytes digest_from(Hasher& hasher) {
  Bytes digest(hasher.algorithm().default_length);
  hasher.finish();
  hasher.squeeze(digest);
  return digest;
}

class Checksums : public KernelTest {
 protected:
  const Bytes data_ = random_bytes(64 * kKiB);
  std::mt19937_64 random_{1};
};
INSTANTIATE_TEST_SUITE_P(Kernels, Checksums, ::testing::ValuesIn(kernel_names()));

TEST_P(Checksums, MatchAtEveryLengthAndSplit) {
  for (const Algorithm& algorithm : kChecksums) {
    for (size_t size = 0; size <= 3 * algorithm.rate + 1; ++size) {
      const ByteView message = ByteView(data_).subspan(size % 7, size);
      const size_t split = random_() % (size + 1);
      Hasher hasher(algorithm, kernel());
      hasher.absorb(message.first(split));
      hasher.absorb(message.subspan(split));
      ASSERT_EQ(digest_from(hasher), by_openssl(algorithm, message)) << algorithm.name << " " << size;
    }
  }
}

TEST_P(Checksums, MatchInBatchesOfEveryCount) {
  for (const Algorithm& algorithm : {kMd5, kSha1, kSha256, kSha512, kSha3Of256Bits, several_of(kChecksums)}) {
    for (size_t count = 1, size = 0; count <= 35; ++count) {
      std::vector<ByteView> messages;
      Bytes expected;
      for (size_t index = 0; index < count; ++index, ++size) {
        messages.push_back(ByteView(data_).subspan(random_() % 999, random_() % 9 == 0 ? random_() % 9000 : size));
        std::ranges::copy(by_references(algorithm, messages.back()), std::back_inserter(expected));
      }
      Bytes found(expected.size());
      hash_batch_on(kernel(), {algorithm}, messages, found.data());
      ASSERT_EQ(found, expected) << algorithm.name << " " << count;
    }
  }
}

TEST_P(Checksums, MatchSideBySideInUnevenPieces) {
  for (const Algorithm& algorithm : {kMd5, kSha1, kSha256, kSha512, kSha3Of256Bits, several_of({{kMd5, kKt128}})}) {
    for (size_t count = 1; count <= 19; ++count) {
      std::vector hashers(count, Hasher(algorithm, kernel()));
      std::vector<Hasher*> lanes(count);
      for (size_t lane = 0; lane < count; ++lane) lanes[lane] = &hashers[lane];
      for (int round = 0; round < 4; ++round) {
        std::vector<ByteView> pieces(count);
        for (size_t lane = 0; lane < count; ++lane)
          pieces[lane] = ByteView(data_).subspan(lane + hashers[lane].size(), random_() % 4 * (random_() % 700));
        Hasher::absorb_side_by_side(lanes, pieces);
      }
      for (size_t lane = 0; lane < count; ++lane) {
        const Bytes expected = by_references(algorithm, ByteView(data_).subspan(lane, hashers[lane].size()));
        ASSERT_EQ(digest_from(hashers[lane]), expected) << algorithm.name << " " << lane << " of " << count;
      }
    }
  }
}

// Some of this code is not chosen on a processor that has SHA instructions, so it is called by hand.
TEST_P(Checksums, MatchInEveryLaneOfTheirCode) {
  for (const auto function : {checksums::kMd5, checksums::kSha1, checksums::kSha256, checksums::kSha512}) {
    const Algorithm& algorithm = kChecksums[function];
    const checksums::Compressor& compressor = kernel().checksums->of[function];
    const size_t word_size = algorithm.rate / 16, size = 5 * algorithm.rate + 3;
    std::vector<std::array<uint8_t, checksums::kMaxStateSize>> states(compressor.lanes);
    std::vector<checksums::LastBlocks> ends(compressor.lanes);
    std::vector<LaneRun> runs;
    for (size_t lane = 0; lane < compressor.lanes; ++lane) {
      checksums::start(function, states[lane].data());
      runs.push_back({states[lane].data(), ByteView(data_).subspan(lane, size - 3),
                      checksums::pad(function, &data_[lane + size - 3], size, ends[lane])});
    }
    const LaneShape shape{compressor.lanes, algorithm.default_length / word_size, algorithm.rate, 1};
    word_size == 4 ? run_in_lanes<uint32_t>(runs, shape, compressor.run)
                   : run_in_lanes<uint64_t>(runs, shape, compressor.run);
    for (size_t lane = 0; lane < compressor.lanes; ++lane) {
      Bytes digest(algorithm.default_length);
      checksums::write_digest(function, states[lane].data(), digest.data());
      ASSERT_EQ(digest, by_openssl(algorithm, ByteView(data_).subspan(lane, size))) << algorithm.name << " " << lane;
    }
  }
}

TEST(Checksum, CountsBitsPast32) {
  Hasher hasher(kSha256);
  hasher.absorb_zeros((uint64_t{1} << 29) + 1);  // the digest is sha256sum's
  EXPECT_EQ(hex(digest_from(hasher)), "7c40fe5ce847740d0f0d0cdde3949d6585804cdec3ae61a15b923165699c8137");
}

TEST(Checksum, TakesNoParameters) {
  EXPECT_THAT([] { hash({}, {kMd5, 15}); }, fails_with("MD5"));
  EXPECT_THAT([] { hash({}, {kSha256, 32, {1}}); }, fails_with("no customization"));
  EXPECT_THAT([] { hash({}, {kSha3Of256Bits, 32, {}, 6}); }, fails_with("no domain"));
  Hasher hasher(kSha1);
  Bytes more = digest_from(hasher);
  EXPECT_THROW(hasher.squeeze(more), Error);
}

TEST(Checksum, SharesTheEnginesLanesAmongMessagesOfAnySize) {
  const Bytes data = random_bytes(3 * kMiB);
  const std::vector<Algorithm> all{kMd5, kSha1, kSha256, kSha512, kSha3Of256Bits, several_of({{kMd5, kSha256}})};
  for (const EngineOptions& options : {EngineOptions{.backend = Backend::kCpu, .threads = 1},
                                       options_with(Backend::kAuto, {std::make_shared<FakeDevice>(0)})}) {
    Engine engine(options);
    start_gpus_of(engine);
    std::mt19937_64 random(2);
    std::vector<std::tuple<Algorithm, ByteView, OpenOperation>> started;
    for (size_t index = 0; index < 120; ++index) {
      const ByteView message = ByteView(data).subspan(index, random() % (size_t{2} << (index % 2 * 8 + random() % 13)));
      const size_t split = random() % (message.size() + 1);
      OpenOperation operation = engine.open({all[index / 20]});
      operation.append(range_owning(copy_of(message.first(split))));
      operation.append(range_owning(copy_of(message.subspan(split))));
      operation.close();
      started.emplace_back(all[index / 20], message, std::move(operation));
    }
    for (auto& [algorithm, message, operation] : started) {
      ASSERT_EQ(operation.wait().first(algorithm.default_length), by_references(algorithm, message))
          << algorithm.name << " " << message.size();
    }
    for (const Algorithm& algorithm : all) {
      const std::vector<ByteView> messages(40, ByteView(data).first(70'001));
      const Result result = engine.hash_batch(messages, {algorithm});
      EXPECT_EQ(copy_of(ByteView(result.digest).last(algorithm.default_length)), by_references(algorithm, messages[0]));
      EXPECT_EQ(result.usage.at("cpu"), 40 * 70'001);
    }
  }
}

}  // namespace
}  // namespace hopsum::test
