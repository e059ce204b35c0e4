#include "core/self_test.h"

#include <algorithm>

#include "core/batch_plan.h"
#include "core/serial.h"

namespace hopsum {
namespace {

constexpr uint32_t kPatternSize = 17 * 17 * 17 * 17;

struct KnownAnswer {
  const Algorithm& algorithm;
  std::array<uint64_t, 2> prefix;  // the first 16 bytes of the digest, most significant first
};

// The digests of kPatternSize bytes that count modulo 251: RFC 9861, section 5; noble-hashes 1.8.0 for M14; and
// OpenSSL 3 for the last five.
constexpr KnownAnswer kKnownAnswers[] = {
    {kKt128, {0x8701045e22205345, 0xff4dda05555cbb5c}},
    {kKt256, {0xb06275d284cd1cf2, 0x05bcbe57dccd3ec1}},
    {kM14, {0x35af0a5fc6c4d111, 0xfbc68f879d05506a}},
    {kTurboShake128, {0xda67c7039e98bf53, 0x0cf7a37830c6664e}},
    {kTurboShake256, {0x02cc3a8897e6f4f6, 0xccb6fd46631b1f52}},
    {kMd5, {0x959d26957a18b299, 0x90a25fbd66c67735}},
    {kSha1, {0xb732fae925f6289a, 0xc6a7ea25102e5a05}},
    {kSha256, {0x5a379c7a4b671d80, 0xdb429605a6905202}},
    {kSha512, {0xc569d7b45be2215e, 0xa48bad1fc78b8105}},
    {kSha3Of256Bits, {0x5c90796a3d0c35be, 0x3b9acd3e4f4e37f1}},
};

}  // namespace

ByteView write_test_message(MutableBytes room) {
  for (size_t index = 0; index < kPatternSize; ++index) room[index] = index % 251;
  return room.first(kPatternSize);
}

void check_test_digest(const Algorithm& algorithm, ByteView digest) {
  const KnownAnswer& answer =
      *std::ranges::find(kKnownAnswers, algorithm, [](const KnownAnswer& each) { return each.algorithm; });
  for (size_t index = 0; index < 16; ++index) {
    if (digest[index] != static_cast<uint8_t>(answer.prefix[index / 8] >> (56 - 8 * (index % 8)))) {
      throw Error(ErrorKind::kUnavailable, "it failed the known-answer test for " + std::string(algorithm.tag));
    }
  }
}

void check_test_digest(Hasher& finished) {
  std::array<uint8_t, 16> digest;
  finished.squeeze(digest);
  check_test_digest(finished.algorithm(), digest);
}

void self_test(const CpuKernel& kernel) {
  Bytes pattern(kPatternSize);
  write_test_message(pattern);
  for (const KnownAnswer& answer : kKnownAnswers) {
    Hasher hasher(answer.algorithm, kernel);
    hasher.finish_with(pattern);
    check_test_digest(hasher);

    const std::vector<ByteView> messages(answer.algorithm.is_tree() ? kMaxLanes : lanes_of(kernel, answer.algorithm),
                                         pattern);
    const size_t length = answer.algorithm.default_length;
    Bytes digests(length * messages.size());
    hash_batch_on(kernel, {answer.algorithm}, messages, digests.data());
    for (size_t index = 0; index < messages.size(); ++index)
      check_test_digest(answer.algorithm, ByteView(digests).subspan(length * index));
  }
}

}  // namespace hopsum
