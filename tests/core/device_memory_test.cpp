#include "../../cuda/resources.h"
#include "hopsum/cuda.h"
#include "support/support.h"

namespace hopsum::test {
namespace {

class GpuMemory : public ::testing::Test {
  void SetUp() override {
    const DeviceSurvey survey = cuda::find_devices();
    if (survey.devices.empty()) GTEST_SKIP() << survey.why_none;
  }
};

// The copy is still queued when hash is called, and each message ends where its allocation does.
TEST_F(GpuMemory, IsHashedAtAnyAlignmentAfterTheStreamsWork) {
  cuda::DeviceHasher hasher;
  const cuda::Stream stream = cuda::make_stream();
  Bytes data = random_bytes(70 * kChunkSize);
  const cuda::Registration pinned = cuda::pin(data);
  for (const size_t size : {0, 1, 8192, 8193, 16383, 16384, 16391, 16392, 67 * 8192, 67 * 8192 + 9}) {
    for (const size_t offset : {0, 1, 4, 7}) {
      const Parameters parameters{kTrees[(size + offset) % 3], 50, pattern(offset)};
      const cuda::DeviceMemory memory = cuda::allocate_on_device(std::max<size_t>(offset + size, 1));
      cuda::copy_async(memory.get() + offset, data.data(), size, stream.get());
      EXPECT_EQ(hasher.hash(memory.get() + offset, size, stream.get(), parameters).digest,
                expected_digest({data.data(), size}, parameters))
          << size << " " << offset;
    }
  }
  EXPECT_THAT([&] { hasher.hash(data.data(), 1, nullptr, {kTurboShake128}); }, fails_with("serial"));
}

TEST_F(GpuMemory, IsHashedAcrossSegments) {
  cuda::DeviceHasher hasher;
  const Bytes data = random_bytes(520 * kMiB + 3);
  const cuda::DeviceMemory memory = cuda::allocate_on_device(data.size());
  cuda::copy_async(memory.get(), data.data(), data.size(), nullptr);
  EXPECT_EQ(hasher.hash(memory.get(), data.size()).digest, hash(data));

  // From the host, round the ring more than once.
  const ByteView pageable = ByteView(data).subspan(1, 200 * kMiB);
  const Result result = hasher.hash(pageable.data(), pageable.size());
  EXPECT_EQ(result.digest, hash(pageable));
  EXPECT_EQ(result.usage.at("gpu0"), pageable.size() - kChunkSize);
}

}  // namespace
}  // namespace hopsum::test
