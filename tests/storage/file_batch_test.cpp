#include "storage/file_batch.h"

#include "helpers/model_disk.h"

namespace hopsum::test {
namespace {

class ModelledFiles : public ::testing::Test {
 protected:
  struct Member : FileBatch::Member {
    Opened open() override {
      if (on_open) on_open();
      return {source, Version({.size = *source->size()})};
    }
    Operation start(Engine& engine, Opened opened, OperationOptions options) override {
      return engine.start(opened.source, *parameters, std::move(options));
    }
    void finish(FileOutcome outcome) override {
      digest = outcome.error ? Bytes() : outcome.output.first(32);
      --*unfinished;
    }

    std::shared_ptr<Source> source;
    std::function<void()> on_open;
    std::atomic<size_t>* unfinished = nullptr;
    Bytes digest;
  };

  template <class Disk>
  void hash_all(Disk& disk, const std::vector<size_t>& sizes, const Algorithm& algorithm,
                const std::function<void()>& on_open = {}) {
    Engine engine({.threads = 4});
    std::atomic<size_t> unfinished = sizes.size();
    std::vector<std::shared_ptr<Member>> members;
    for (const size_t size : sizes) {
      Member& member = *members.emplace_back(std::make_shared<Member>());
      member.parameters = std::make_shared<const Parameters>(Parameters{algorithm});
      member.source = disk.add_file(size);
      member.on_open = on_open;
      member.unfinished = &unfinished;
    }
    const auto batch = std::make_shared<FileBatch>(engine);
    batch->add({members.begin(), members.end()});
    engine.work_until([&] { return unfinished == 0 && batch->is_idle(); });
    for (size_t index = 0; index < sizes.size(); ++index)
      ASSERT_EQ(members[index]->digest, hash(ModelDisk::contents(sizes[index]), {algorithm})) << index;
  }
};

TEST_F(ModelledFiles, OnASpinningDiskAreReadOneAfterAnother) {
  for (const Algorithm& algorithm : {kKt128, kTurboShake128}) {
    ModelDisk disk(ModelDisk::Kind::kSpinning);
    hash_all(disk, {30 * kMiB, 3 * kMiB, 25 * kMiB + 1, kMiB, 2 * kMiB, 40 * kMiB, 20 * kMiB, 30 * kMiB, 9 * kMiB},
             algorithm);
    EXPECT_LE(disk.seeks, disk.reads / 3) << algorithm.name;  // the tuner's trials, more of them under load
  }
}

TEST_F(ModelledFiles, OnASlowServerAreOpenedAndReadManyAtOnce) {
  ModelDisk disk(ModelDisk::Kind::kRemote);
  hash_all(disk, std::vector<size_t>(600, 200'000), kKt128, [&] { disk.open(); });
  EXPECT_GT(disk.most_at_once, 8);
}

TEST_F(ModelledFiles, WithOneSpongeEachShareTheCores) {
  Rendezvous cache;
  hash_all(cache, {kMiB, kMiB, kMiB}, kTurboShake128);
  EXPECT_TRUE(cache.has_met());
}

}  // namespace
}  // namespace hopsum::test
