#include <sys/mman.h>

#include <future>
#include <thread>

#include "../../cuda/keccakp_kernel.h"
#include "../../cuda/mirror.h"
#include "helpers/cuda_spy.h"
#include "helpers/support.h"
#include "hopsum/cuda.h"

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

TEST_F(GpuMemory, OfManyTensorsIsHashedInOneBatchAtAnyAlignment) {
  cuda::DeviceHasher hasher;
  std::mt19937_64 random(24);
  Bytes data = random_bytes(2 * kMiB);
  const cuda::Registration pinned = cuda::pin(data);
  std::vector<cuda::DeviceMemory> allocations;
  std::vector<ByteView> tensors{{}, ByteView(data).subspan(3, kMiB)};
  std::vector<ByteView> on_host = tensors;
  for (int index = 0; index < 40; ++index) {
    const size_t size = index % 4 == 0   ? 168 << index / 4
                        : index % 4 == 1 ? index * kChunkSize
                                         : 1 + random() % (size_t{16} << random() % 17);
    const size_t offset = index % 3 == 0 ? random() % 8 : 0;
    uint8_t* place = allocations.emplace_back(cuda::allocate_on_device(offset + size)).get() + offset;
    on_host.push_back(ByteView(data).subspan(random() % kMiB, size));
    cuda::copy_async(place, on_host.back().data(), size, nullptr);
    tensors.emplace_back(place, size);
  }
  for (const Algorithm& algorithm : kTrees) {
    const Parameters parameters{algorithm, 48, pattern(algorithm.id * 100)};
    EXPECT_EQ(hasher.hash_batch(tensors, nullptr, parameters).digest, hash_batch(on_host, parameters))
        << algorithm.name;
  }
}

TEST_F(GpuMemory, OfOneRunOfShortMessagesIsHashedInPlace) {
  const Bytes data = random_bytes(1000 * 336);
  const cuda::DeviceMemory memory = cuda::allocate_on_device(data.size());
  cuda::copy_async(memory.get(), data.data(), data.size(), nullptr);
  const ByteView whole(memory.get(), data.size());
  std::vector<MessageRun> run = cuda::locate(0, {&whole, 1});
  run[0].lengths.assign(1000, 336);
  run[0].lengths.push_back(0);
  std::vector<ByteView> items(1001);
  for (size_t index = 0; index < 1000; ++index) items[index] = ByteView(data).subspan(index * 336, 336);
  EXPECT_EQ(Engine({.find_devices = cuda::find_devices}).hash_runs(run).digest, hash_batch(items));
}

TEST_F(GpuMemory, IsHashedWithoutTouchingTheProgramsLastError) {
  const Bytes data = random_bytes(kMiB);
  const cuda::DeviceMemory memory = cuda::allocate_on_device(data.size());
  cuda::copy_async(memory.get(), data.data(), data.size(), nullptr);
  void* huge = nullptr;
  ASSERT_EQ(cudaMalloc(&huge, size_t{1} << 50), cudaErrorMemoryAllocation);
  EXPECT_EQ(cuda::DeviceHasher().hash(memory.get(), data.size()).digest, hash(data));
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
}

TEST_F(GpuMemory, GetsTheSameValuesFromEveryLeafKernel) {
  using Code = cuda::LeafKernel::Code;
  constexpr uint32_t kLeaves = 70;
  const cuda::Stream stream = cuda::make_stream();
  const Bytes data = random_bytes(kLeaves * kChunkSize);
  const cuda::DeviceMemory memory = cuda::allocate_on_device(data.size() + 8);
  cuda::Mirror table, cvs;
  cvs.reserve(size_t{kLeaves} * kKt256.cv_size);
  for (const size_t offset : {0, 8}) {
    cuda::copy_async(memory.get() + offset, data.data(), data.size(), stream.get());
    for (const Algorithm& algorithm : kTrees) {
      const Bytes expected = hash_leaves(data, algorithm);
      for (const Code code :
           {Code::kNarrowLoads, Code::kWideLoads, Code::kWideLoadsAndMultiplier, Code::kAnyAlignment}) {
        const cuda::LeafKernel kernel{code, offset == 0 ? 64 : cuda::kMaxBlockThreads};
        std::vector<cuda::LeafBlock> blocks;
        cuda::append_blocks(blocks, kernel, memory.get() + offset, kLeaves, 0);
        ASSERT_EQ(cudaMemsetAsync(cvs.device(), 0, expected.size(), stream.get()), cudaSuccess);
        cuda::launch_leaves(algorithm, kernel, table.send<cuda::LeafBlock>(blocks, stream.get()), cvs.device(),
                            stream.get());
        cvs.download(expected.size(), stream.get());
        ASSERT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
        EXPECT_EQ(copy_of({cvs.host(), expected.size()}), expected) << algorithm.name << " " << static_cast<int>(code);
      }
    }
  }
}

TEST_F(GpuMemory, NeedsNoStagingAndIsNeverFreedBetweenBatches) {
  Engine engine({.backend = Backend::kGpu, .find_devices = cuda::find_devices});
  EXPECT_THAT(engine.status().devices.at(1).description, HasSubstr("threads a block"));
  const Bytes data = random_bytes(kMiB);
  const cuda::DeviceMemory memory = cuda::allocate_on_device(data.size());
  cuda::copy_async(memory.get(), data.data(), data.size(), nullptr);
  device_frees = 0;
  for (const size_t count : {1, 100, 10'000}) {
    std::vector<ByteView> on_device, on_host;
    for (size_t index = 0; index < count; ++index) {
      on_device.emplace_back(memory.get() + index * 101, index % 97);
      on_host.push_back(ByteView(data).subspan(index * 101, index % 97));
    }
    EXPECT_EQ(cuda::hash_batch(engine, 0, on_device).digest, hash_batch(on_host));
  }
  EXPECT_EQ(device_frees, 0);
  EXPECT_EQ(engine.status().pinned_bytes, 0);
}

// To CUDA, an unmapped device address looks just like this.
TEST_F(GpuMemory, ThatIsNotMappedIsRefused) {
  cuda::DeviceHasher hasher;
  void* nothing = mmap(nullptr, kMiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT_THAT([&] { hasher.hash(nothing, kMiB); }, fails_with("not mapped"));
  munmap(nothing, kMiB);
  const cuda::DeviceMemory memory = cuda::allocate_on_device(kMiB);
  EXPECT_THAT([&] { hasher.hash(memory.get(), uint64_t{1} << 36); }, fails_with("past the end"));
}

TEST_F(GpuMemory, BehindAStreamThatNeverEndsIsAnError) {
  const cuda::Stream stream = cuda::make_stream();
  const cuda::DeviceMemory memory = cuda::allocate_on_device(1);
  std::promise<void> release;
  const auto block = [](void* promise) { static_cast<std::promise<void>*>(promise)->get_future().wait(); };
  ASSERT_EQ(cudaLaunchHostFunc(stream.get(), block, &release), cudaSuccess);
  const ByteView message(memory.get(), 1);
  EXPECT_THAT([&] { cuda::locate(0, {&message, 1}, stream.get(), std::chrono::milliseconds(500)); },
              fails_with("did not end within 500 ms"));
  release.set_value();
  EXPECT_EQ(cuda::locate(0, {&message, 1}, stream.get()).size(), 1);
}

TEST_F(GpuMemory, IsHashedAfterThePerThreadStreamOfItsOwnGpu) {
  const int last = static_cast<int>(cuda::find_devices().devices.size()) - 1;
  cuda::DeviceHasher hasher(last);
  Bytes data = random_bytes(kMiB);
  ASSERT_EQ(cudaSetDevice(last), cudaSuccess);
  const cuda::Registration pinned = cuda::pin(data);
  const cuda::DeviceMemory memory = cuda::allocate_on_device(data.size());
  const auto delay = [](void* /*nothing*/) { std::this_thread::sleep_for(std::chrono::milliseconds(200)); };
  ASSERT_EQ(cudaLaunchHostFunc(cudaStreamPerThread, delay, nullptr), cudaSuccess);
  cuda::copy_async(memory.get(), data.data(), data.size(), cudaStreamPerThread);
  ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
  EXPECT_EQ(hasher.hash(memory.get(), data.size(), cudaStreamPerThread).digest, hash(data));
}

TEST_F(GpuMemory, OfAListThatTakesSeveralWavesKeepsItsOrder) {
  const Bytes data = random_bytes(130 * kMiB);
  const cuda::DeviceMemory memory = cuda::allocate_on_device(data.size());
  cuda::copy_async(memory.get(), data.data(), data.size(), nullptr);
  std::vector<ByteView> on_device, on_host;
  for (size_t index = 0; index < 6; ++index) {
    const size_t size = index < 4 ? 129 * kMiB : 100'000;
    on_device.emplace_back(memory.get() + 8 * index, size);
    on_host.push_back(ByteView(data).subspan(8 * index, size));
  }
  const Result result = cuda::DeviceHasher().hash_batch(on_device);
  EXPECT_EQ(result.digest, Engine().hash_batch(on_host).digest);
  EXPECT_EQ(result.size, 516 * kMiB + 200'000);
}

TEST_F(GpuMemory, OnASecondGpuMakesNoContextOnTheFirst) {
  if (cuda::find_devices().devices.size() < 2) GTEST_SKIP() << "there is only one GPU";
  const Bytes data = random_bytes(kMiB);
  selected_gpus = 0;
  EXPECT_EQ(cuda::DeviceHasher(1).hash(data.data(), data.size()).usage.at("gpu1"), kMiB);
  EXPECT_EQ(selected_gpus, 0b10);
}

}  // namespace
}  // namespace hopsum::test
