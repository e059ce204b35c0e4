// A GPU that others use too: it may be full or busy for a while, and its memory may change.
#include <sys/wait.h>
#include <unistd.h>

#include "engine/gpu_batch.h"
#include "helpers/fake_device.h"
#include "helpers/support.h"

namespace hopsum::test {
namespace {

class SharedGpu : public ::testing::Test {
 protected:
  void fill_up() const { device_->fault = FakeDevice::Fault::kOutOfMemory; }
  void free_up() const { device_->fault = FakeDevice::Fault::kNone; }

  static void wait_until_in_service(const Engine& engine) {
    while (!engine.status().devices.at(1).fault.empty()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }

  std::shared_ptr<FakeDevice> device_ = std::make_shared<FakeDevice>(0);
  const Bytes data_ = random_bytes(24 * kMiB);
  const Bytes digest_ = hash(data_);
};

TEST_F(SharedGpu, ThatRunsOutOfMemoryFailsOnlyThatWork) {
  Engine engine(options_with(Backend::kGpu, {device_}));
  start_gpus_of(engine);
  const Range resident = device_->upload(data_);
  fill_up();
  EXPECT_THAT([&] { engine.hash(data_); }, fails_with("gpu0: out of memory"));
  EXPECT_THAT([&] { engine.start(resident).wait(); }, fails_with("gpu0: out of memory"));
  EXPECT_TRUE(engine.status().can_serve);
  free_up();
  EXPECT_EQ(engine.hash(data_).digest, digest_);
  EXPECT_EQ(engine.start(resident).wait().first(32), digest_);
}

TEST_F(SharedGpu, ThatRunsOutOfMemoryHasItsWorkMoved) {
  for (const Backend backend : {Backend::kAuto, Backend::kGpu}) {
    free_up();
    Engine engine(options_with(backend, {device_, std::make_shared<FakeDevice>(1)}));
    start_gpus_of(engine);
    fill_up();
    const Result result = engine.hash(data_);
    EXPECT_EQ(result.digest, digest_);
    EXPECT_FALSE(result.usage.contains("gpu0"));
    EXPECT_EQ(engine.status().devices.at(1).fault, "");
  }
}

TEST_F(SharedGpu, LeavesAFailedSliceItsInputWhileTheBatchIsFilledAgain) {
  const std::vector<GpuQueue> queues = open_queues(*device_, 1, kMiB, kMiB);
  GpuBatch batch(queues[0].staging, 1);
  const ByteView input = ByteView(data_).first(kMiB);
  Slice slice{Slice::Kind::kLeaves, std::make_shared<Job>(), std::make_shared<Parameters>(), range_over(input)};
  const auto entry = batch.add(slice, [](GpuBatch::Entry& /*entry*/) {});
  slice.input.read(entry->staging.data());
  fill_up();
  EXPECT_THAT([&] { batch.run(*queues[0].queue, *device_, [](const auto& call) { call(); }); },
              fails_with("out of memory"));
  std::ranges::fill(queues[0].staging->input_room(), 0);
  Bytes to_redo(kMiB);
  entry->slice.input.read(to_redo.data());
  EXPECT_TRUE(std::ranges::equal(to_redo, input));
}

TEST_F(SharedGpu, ThatFailsNowAndThenNeverSpoilsADigest) {
  Engine engine(options_with(Backend::kGpu, {device_, std::make_shared<FakeDevice>(1)}));
  start_gpus_of(engine);
  std::atomic<unsigned> batches = 0;
  device_->after_hashing = [&] {
    if (batches++ % 2 == 0) throw std::bad_alloc();
  };
  for (int call = 0; call < 10; ++call) ASSERT_EQ(engine.hash(data_).digest, digest_);
  EXPECT_GT(batches, 5);
}

TEST_F(SharedGpu, ThatIsFullAtTheStartJoinsLaterByItself) {
  for (const Backend backend : {Backend::kAuto, Backend::kGpu}) {
    fill_up();
    EngineOptions options = options_with(backend, {device_});
    options.tolerates_busy_gpus = true;
    Engine engine(options);
    start_gpus_of(engine);
    EXPECT_THAT(engine.status().devices.at(1).fault, HasSubstr("out of memory"));
    EXPECT_EQ(engine.status().can_serve, backend == Backend::kAuto);
    free_up();
    wait_until_in_service(engine);
    EXPECT_TRUE(engine.status().can_serve);
    EXPECT_GT(engine.status().pinned_bytes, 0);
    EXPECT_EQ(engine.hash(data_).digest, digest_);
  }
}

TEST_F(SharedGpu, ThatIsFullIsTriedAgainByTheNextCallThatNeedsIt) {
  Engine engine(options_with(Backend::kAuto, {device_}));
  const Range resident = device_->upload(data_);
  fill_up();
  for (int call = 0; call < 3; ++call) EXPECT_THAT([&] { engine.start(resident).wait(); }, fails_with("out of memory"));
  free_up();
  EXPECT_EQ(engine.start(resident).wait().first(32), digest_);
  EXPECT_EQ(engine.status().devices.at(1).fault, "");
}

TEST_F(SharedGpu, WithLittleMemoryGetsSmallerOrFewerBuffers) {
  for (const uint64_t room : {70 * kMiB, 7 * kMiB}) {
    device_ = std::make_shared<FakeDevice>(0);
    device_->memory_size = room;
    EngineOptions options = options_with(Backend::kGpu, {device_});
    options.staging_limit = EngineOptions().staging_limit;
    Engine engine(options);
    EXPECT_EQ(engine.hash(data_).digest, digest_);
    EXPECT_GT(engine.status().pinned_bytes, room / 2);
  }
}

TEST_F(SharedGpu, GivesNoBuffersToDataThatIsAlreadyThere) {
  {
    Engine engine(options_with(Backend::kGpu, {device_}));
    EXPECT_EQ(engine.start(device_->upload(data_)).wait().first(32), digest_);
    EXPECT_EQ(engine.status().pinned_bytes, 0);
    EXPECT_LT(device_->allocated_bytes, kMiB);
  }
  EXPECT_EQ(device_->allocated_bytes, 0);
}

TEST_F(SharedGpu, IsNotBlamedForDataThatChanges) {
  Engine engine(options_with(Backend::kGpu, {device_}));
  const Range resident = device_->upload(data_), changing = resident.part(0, kMiB), still = resident.part(kMiB, kMiB);
  std::atomic<bool> is_training = true;
  // The last leaf of a batch is always in its sample.
  device_->after_hashing = [&] {
    if (is_training.exchange(false)) ++device_->uploaded_byte(kMiB - 1);
  };
  EXPECT_THAT([&] { engine.start(changing).wait(); }, fails_with("changed while it was hashed"));
  EXPECT_EQ(engine.status().devices.at(1).fault, "");
  EXPECT_EQ(engine.start(still).wait().first(32), hash(ByteView(data_).subspan(kMiB, kMiB)));
}

TEST_F(SharedGpu, IsLeftAloneByAnEngineThatNeverStartsGpus) {
  EngineOptions options = options_with(Backend::kAuto, {device_});
  options.gpu_start_bytes = EngineOptions::kNever;
  Engine engine(options);
  EXPECT_EQ(engine.start(range_over(data_), {}, {.bytes_to_follow = uint64_t{1} << 50}).wait().first(32), digest_);
  engine.wait_for_gpus();
  EXPECT_EQ(device_->queues_opened, 0);
}

TEST(Staging, IsNotGivenToAForkedChild) {
  const Staging staging(kMiB);
  const pid_t child = fork();
  if (child == 0) _exit(msync(staging.all().data(), kMiB, MS_ASYNC) == 0 ? 1 : 0);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace hopsum::test
