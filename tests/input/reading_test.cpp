// The readers, against modelled disks.
#include <cstring>

#include "engine/runtime.h"
#include "helpers/model_disk.h"

namespace hopsum::test {
namespace {

// What a disk delivers at a pace, in bytes a second.
using Curve = std::function<double(ReadPace)>;

struct Tuned {
  double share_of_best, share_in_order;
};

// 20 GB, in the model's own time, with a tenth of noise.
Tuned tune(const Curve& curve) {
  ReadTuner tuner({4 * kMiB, 1}, {kMiB, 1}, {16 * kMiB, 32});
  std::mt19937_64 random(21);
  double bytes = 0, in_order = 0, seconds = 0, best = 0;
  while (bytes < 20e9) {
    const ReadPace pace = tuner.pace();
    const double taken = pace.size / curve(pace) * std::uniform_real_distribution(0.9, 1.1)(random);
    tuner.note_read(pace.size, taken);
    bytes += pace.size;
    in_order += pace.depth == 1 ? pace.size : 0;
    seconds += taken;
    EXPECT_LE(pace.size * pace.depth, BufferPool::kBudget / 2);
  }
  for (size_t size = kMiB; size <= 16 * kMiB; size *= 2) {
    for (unsigned depth = 1; size * depth <= 32 * kMiB; depth *= 2) best = std::max(best, curve({size, depth}));
  }
  return {bytes / seconds / best, in_order / bytes};
}

TEST(ReadTuner, FindsWhatEachKindOfDiskLikes) {
  const std::map<std::string, Curve> disks{
      {"likes large reads", [](ReadPace pace) { return pace.size / (0.001 + pace.size / 6e9); }},
      {"dislikes company", [](ReadPace pace) { return 8e9 / (1 + 0.3 * (pace.depth - 1)); }},
      {"many slow paths", [](ReadPace pace) { return std::min(5e9, pace.depth * 200e6); }},
      {"a fast array",
       [](ReadPace pace) { return std::min(20e9, pace.depth * pace.size / (0.0002 + pace.size / 7e9)); }}};
  for (const auto& [name, curve] : disks) EXPECT_GT(tune(curve).share_of_best, 0.88) << name;
}

TEST(ReadTuner, KeepsASpinningDiskInOrder) {
  const Tuned tuned =
      tune([](ReadPace pace) { return pace.size / (pace.size / 200e6 + (pace.depth > 1 ? 0.008 : 0)); });
  EXPECT_GT(tuned.share_of_best, 0.98);
  EXPECT_GT(tuned.share_in_order, 0.97);
}

TEST(Readers, ReadASpinningDiskInOrderInLargePieces) {
  ModelDisk disk(ModelDisk::Kind::kSpinning);
  const size_t size = 200 * kMiB + 5;
  EXPECT_EQ(Engine({.threads = 8}).start(disk.add_file(size)).wait().first(32), hash(ModelDisk::contents(size)));
  EXPECT_LE(disk.reads, 200);
  // Only the tuner's trials seek. How many it makes depends on the machine's load, and is tested above with no clock.
  EXPECT_LE(disk.seeks, disk.reads / 3);
}

TEST(Readers, KeepManyReadsUnderWayWhereThatPays) {
  ModelDisk disk(ModelDisk::Kind::kRemote);
  const size_t size = 300 * kMiB;
  EXPECT_EQ(Engine({.threads = 1}).start(disk.add_file(size)).wait().first(32), hash(ModelDisk::contents(size)));
  EXPECT_GE(disk.most_at_once, 2);
}

TEST(Readers, StayWithinTheirMemoryWhenHashingIsSlow) {
  struct Fast : Source {
    std::optional<uint64_t> size() const override { return 400 * kMiB; }
    bool is_cached(uint64_t /*offset*/, uint64_t /*size*/) const override { return false; }
    void read(uint64_t /*offset*/, MutableBytes into) const override { delivered += into.size(); }
    mutable std::atomic<uint64_t> delivered = 0;
  };
  struct Slow : Consumer {
    void on_bytes(ByteView bytes) override {
      most_ahead = std::max(most_ahead, disk->delivered - (consumed += bytes.size()));
    }
    std::shared_ptr<Fast> disk = std::make_shared<Fast>();
    uint64_t consumed = 0, most_ahead = 0;
  };
  const auto slow = std::make_shared<Slow>();
  EXPECT_EQ(Engine({.threads = 64}).start(slow->disk, {}, {Product::kBytes, slow}).wait().size, 400 * kMiB);
  EXPECT_LE(slow->most_ahead, BufferPool::kBudget);
}

TEST(Readers, LeaveCachedDataToTheCores) {
  struct Half : Source {
    std::optional<uint64_t> size() const override { return 64 * kMiB; }
    bool is_cached(uint64_t offset, uint64_t /*size*/) const override { return offset < 32 * kMiB; }
    void read(uint64_t offset, MutableBytes into) const override {
      EXPECT_EQ(std::this_thread::get_id() == only_core, offset < 32 * kMiB) << offset;
      std::memset(into.data(), 7, into.size());
    }
    std::thread::id only_core = std::this_thread::get_id();
  };
  Engine engine({.threads = 1, .caller_works = true});
  EXPECT_EQ(engine.start(std::make_shared<Half>()).wait().first(32), hash(ModelDisk::contents(64 * kMiB)));
}

TEST(Readers, ReportTheFirstReadThatFails) {
  struct Bad : Source {
    std::optional<uint64_t> size() const override { return 90 * kMiB; }
    bool is_cached(uint64_t /*offset*/, uint64_t /*size*/) const override { return false; }
    void read(uint64_t offset, MutableBytes into) const override {
      if (offset + into.size() > 20 * kMiB) throw Error(ErrorKind::kIo, "bad sector");
    }
  };
  const auto bad = std::make_shared<Bad>();
  Engine engine;
  EXPECT_THAT([&] { engine.start(bad).wait(); }, fails_with("bad sector"));
  EXPECT_EQ(bad.use_count(), 1);
}

TEST(Cores, AllShareABatchOfMiddlingItems) {
  for (const Algorithm& algorithm : {kKt128, kTurboShake128}) {
    Rendezvous memory;
    const size_t size = 5 * kMiB / 2;
    const Result result =
        Engine({.threads = 2}).hash_runs({{{memory.add_file(2 * size), 0, 2 * size}, {size, size}}}, {algorithm});
    EXPECT_EQ(copy_of(ByteView(result.digest).last(32)), hash(ModelDisk::contents(size), {algorithm}));
    EXPECT_TRUE(memory.has_met()) << algorithm.name;
  }
}

}  // namespace
}  // namespace hopsum::test
