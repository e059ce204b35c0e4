// The dispatcher, its placement policy and the GPUs' rings, on modelled machines.
#include "engine/dispatcher.h"
#include "helpers/model_machine.h"

namespace hopsum::test {
namespace {

// Hashes messages as an operation does: it keeps a window of slices under way, and folds them in order.
class ModelEngine {
 public:
  // A warm engine has started its GPUs, as in a daemon.
  ModelEngine(const Hardware& hardware, Backend backend, bool is_warm)
      : machine_(hardware), options_{.backend = backend, .threads = hardware.cores} {
    options_.find_devices = [] { return DeviceSurvey(); };
    if (is_warm) machine_.gpus.enter_service();
  }

  bool has_started_gpus() const { return machine_.gpus.has_started(); }

  // `disk_rate` is 0 for cached data.
  double seconds_for(size_t slices, double disk_rate) {
    constexpr size_t kReadSlices = 16;
    const double start = machine_.time.now();
    const auto job = std::make_shared<Job>();
    std::vector<bool> is_done(slices);
    size_t delivered = disk_rate > 0 ? 0 : slices, issued = 0, folded = 0;
    std::function<void()> issue = [&] {
      while (folded < slices && is_done[folded]) ++folded;
      for (; issued < std::min({folded + dispatcher_.window(), delivered, slices}); ++issued) {
        dispatcher_.submit({.kind = Slice::Kind::kLeaves,
                            .job = job,
                            .parameters = parameters_,
                            .input = {source_, 0, kSliceSize},
                            .bytes_after = (slices - issued - 1) * kSliceSize,
                            .supply_rate = disk_rate,
                            .done = [&, index = issued](const SliceResult& /*result*/) {
                              is_done[index] = true;
                              issue();
                            }});
      }
    };
    for (size_t begin = delivered; begin < slices; begin += kReadSlices) {
      const size_t end = std::min(slices, begin + kReadSlices);
      machine_.time.after(end * kSliceSize / disk_rate, [&, end] {
        delivered = end;
        issue();
      });
    }
    issue();
    while (folded < slices) machine_.advance();
    return machine_.time.now() - start;
  }

 private:
  ModelMachine machine_;
  EngineOptions options_;
  Dispatcher<ModelMachine> dispatcher_{options_, machine_.cores, machine_.gpus};
  const std::shared_ptr<const Parameters> parameters_ = std::make_shared<Parameters>();
  const std::shared_ptr<const Source> source_ = std::make_shared<Source>();
};

class Placing : public ::testing::Test {
  void SetUp() override {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "the sanitizers cannot follow the model as it switches stacks";
#endif
  }
};

class AutoKeepsUp : public Placing, public ::testing::WithParamInterface<std::pair<unsigned, unsigned>> {
 protected:
  // Slow and fast cores on PCIe 5, fast ones on PCIe 3, and cores that copy no faster than they hash.
  static std::vector<Hardware> machines() {
    const auto [cores, gpus] = GetParam();
    return {{cores, gpus, 2e9, 9e9, 50e9},
            {cores, gpus, 6e9, 11e9, 50e9},
            {cores, gpus, 6e9, 11e9, 12e9},
            {cores, gpus, 7e9, 5e9, 25e9}};
  }

  // Numbers of slices, and the rates of their disks.
  static constexpr std::pair<size_t, double> kJobs[] = {{4, 0},    {32, 0},     {256, 0},    {1024, 0},
                                                        {4096, 0}, {32, 0.5e9}, {512, 0.5e9}};
};
INSTANTIATE_TEST_SUITE_P(CoresAndGpus, AutoKeepsUp,
                         ::testing::Values(std::pair(2, 0), std::pair(2, 1), std::pair(2, 8), std::pair(16, 1),
                                           std::pair(16, 8), std::pair(128, 1), std::pair(128, 8)));

TEST_P(AutoKeepsUp, WithTheBetterOfCpuAndGpuInADaemon) {
  for (const Hardware& hardware : machines()) {
    for (const auto& [slices, disk] : kJobs) {
      SCOPED_TRACE(::testing::Message() << hardware << ", " << slices << " MiB, disk " << disk);
      const auto seconds = [&](Backend backend) {
        return ModelEngine(hardware, backend, true).seconds_for(slices, disk);
      };
      const double cpu = seconds(Backend::kCpu), best = hardware.gpus > 0 ? std::min(cpu, seconds(Backend::kGpu)) : cpu;
      // The first job has no rates yet to trust a GPU by.
      EXPECT_GE(cpu / seconds(Backend::kAuto), 0.95);
      ModelEngine engine(hardware, Backend::kAuto, true);
      engine.seconds_for(1024, 0);
      EXPECT_GE(best / engine.seconds_for(slices, disk), 0.95);
    }
  }
}

TEST_P(AutoKeepsUp, WithTheBetterOfCpuAndGpuFromAColdStart) {
  for (const Hardware& hardware : machines()) {
    // Work for a quarter of the time that GPUs take to start, and for three times that, where the model can afford it.
    for (const double starts : {0.25, 3.0}) {
      const auto slices =
          static_cast<size_t>(starts * Placement::kGpuStartSeconds * hardware.cores * hardware.core_rate / kSliceSize);
      if (slices > 50'000) continue;
      const auto seconds = [&](Backend backend) {
        return ModelEngine(hardware, backend, false).seconds_for(slices, 0);
      };
      const double cpu = starts * Placement::kGpuStartSeconds,
                   best = hardware.gpus > 0 && starts > 1 ? std::min(cpu, seconds(Backend::kGpu)) : cpu;
      // Only starting a GPU can show that feeding it is slower than hashing.
      const double wasted =
          hardware.staging_rate < hardware.core_rate ? Placement::kGpuStartSeconds / hardware.cores : 0;
      EXPECT_GE((best + wasted) / seconds(Backend::kAuto), 0.95) << hardware << ", " << slices << " MiB";
    }
  }
}

TEST_F(Placing, StartsNoGpuThatWouldComeTooLateOrWaitForTheDisk) {
  const auto starts = [](size_t slices, double disk_rate) {
    ModelEngine engine({2, 1, 5e9, 11e9, 50e9}, Backend::kAuto, false);
    engine.seconds_for(slices, disk_rate);
    return engine.has_started_gpus();
  };
  EXPECT_FALSE(starts(2048, 0));
  EXPECT_FALSE(starts(20'000, 2e9));
  EXPECT_TRUE(starts(20'000, 0));
}

TEST(Placement, LeavesNoCoreIdleForAGpusSake) {
  const Placement placement(4);
  Load load{.bytes_left = uint64_t{1} << 40, .slices_waiting = 3, .idle_cores = 3, .gpus = 1};
  EXPECT_FALSE(placement.prefers_gpu(load));
  load.idle_cores = 0;
  EXPECT_TRUE(placement.prefers_gpu(load));
}

}  // namespace
}  // namespace hopsum::test
