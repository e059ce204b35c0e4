#include "../../cuda/kernel_body.h"

#include "helpers/reference.h"
#include "helpers/support.h"

namespace hopsum::test {
namespace {

template <int kRateWords, int kRounds, int kCvWords>
void check_leaf_body() {
  for (size_t offset = 0; offset < 16; ++offset) {
    const Bytes data = random_bytes(offset + kChunkSize);  // so that a sanitizer sees any read past the leaf
    const Bytes expected =
        reference::sponge(8 * kRateWords, kRounds, copy_of({&data[offset], kChunkSize}), 0x0B, 8 * kCvWords);
    const auto cv_by = [&]<class Loader, class Lane = cuda::SplitLane<>>() {
      uint64_t cv[kCvWords];
      cuda::hash_one_leaf<kRateWords, kRounds, kCvWords, Loader, Lane>(&data[offset], cv);
      return copy_of({reinterpret_cast<const uint8_t*>(cv), sizeof cv});
    };
    EXPECT_EQ(cv_by.template operator()<cuda::UnalignedLoads>(), expected) << offset;
    if (offset % 8 > 0) continue;
    EXPECT_EQ(cv_by.template operator()<cuda::NarrowLoads>(), expected) << offset;
    EXPECT_EQ((cv_by.template operator()<cuda::WideLoads, cuda::SplitLane<1>>()), expected) << offset;
  }
}

TEST(GpuThreadOnTheHost, HashesALeafAtAnyAlignment) {
  check_leaf_body<21, 12, 4>();
  check_leaf_body<17, 12, 8>();
  check_leaf_body<17, 14, 8>();
}

TEST(GpuThreadOnTheHost, RunsASpongeOverTwoPieces) {
  std::mt19937_64 random(7);
  const Bytes data = random_bytes(2000);
  for (uint32_t size = 0; size < 700; ++size) {
    const uint32_t head_size = random() % (size + 1);
    Bytes output(1 + random() % 400);
    const SpongeJob job{&data[random() % 8], &data[1000 + random() % 8],           output.data(), head_size,
                        size - head_size,    static_cast<uint32_t>(output.size()), 0x06};
    Bytes input = copy_of({job.head, job.head_size});
    reference::append(input, copy_of({job.tail, job.tail_size}));
    cuda::run_one_sponge<21, 12>(job);
    ASSERT_EQ(output, reference::sponge(168, 12, input, 0x06, output.size())) << size;
  }
}

}  // namespace
}  // namespace hopsum::test
