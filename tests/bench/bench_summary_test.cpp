#include <gmock/gmock.h>

#include "product/report.h"
#include "product/summary.h"

namespace hopsum::bench {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

class BenchSummary : public testing::Test {
 protected:
  static constexpr uint64_t kMebibyte = 1 << 20, kGibibyte = 1 << 30;

  BenchSummary() {
    add(kCachedFile, kProgram, kGibibyte, 12);
    add(kCachedFile, "hopsum, GPU", kGibibyte, 30);
    add(kCachedFile, "k12sum", kGibibyte, 4);
    add(kCachedFile, "b3sum", kGibibyte, 8);
    add(kOverDistance, kNear, kGibibyte, 2);
    add(kOverDistance, kFar, kGibibyte, 1.5);
    add(kMessages, kAllCores, kMebibyte, 10);
    add(kMessages, kAllCores, kGibibyte, 10);
    add(kMessages, kFromDevice, kMebibyte, 5);
    add(kMessages, kFromDevice, kGibibyte, 300, {"final node", 400});
  }

  void add(const char* section, const char* name, uint64_t size, double rate, const Ceiling& ceiling = {}) {
    results_.rows.push_back({section, name, size, true, rate, 0.99 * rate, 1.01 * rate, 0.1, ceiling});
  }

  Results results_{.cpu_name = "a processor", .gpu_name = "a GPU, with its kernel", .has_gpu = true};
};

TEST_F(BenchSummary, ShowsEachJobOnceWithItsPeerOrLimit) {
  const std::string screen = one_screen(results_);
  EXPECT_THAT(screen, HasSubstr("GPU: a GPU, with its kernel\n"));
  EXPECT_THAT(screen, ContainsRegex("A cached file +1.0 GiB +12.00 +2% +1.50x  b3sum: 8.00\n"));
  EXPECT_THAT(screen, ContainsRegex("20 ms away +1.0 GiB +1.50 +2% +0.75x  striped, no delay: 2.00\n"));
  EXPECT_THAT(screen, ContainsRegex("in its memory +1.0 GiB +300.00 +2% +0.75x  final node: 400.00\n"));
  EXPECT_EQ(headlines_of(results_).size(), 4U);
}

TEST_F(BenchSummary, GivesAVerdictOnlyOnWhatWasMeasured) {
  EXPECT_THAT(verdict_of(results_), ElementsAre("A cached file: 1.50x the fastest peer (b3sum).",
                                                HasSubstr("the GPU wins from 1.0 GiB, and is 30.0x all cores")));
}

TEST_F(BenchSummary, SaysWhenAPeerIsTooCloseToCall) {
  add(kCachedFile, "openssl", kGibibyte, 11.9);
  EXPECT_THAT(verdict_of(results_)[0], HasSubstr("(openssl), which is within the spread"));
}

TEST_F(BenchSummary, GivesNoVerdictOnABusyMachine) {
  results_.free_share = 0.6;
  EXPECT_THAT(verdict_of(results_), ElementsAre(HasSubstr("the machine is busy. Other work took 40%")));
}

TEST_F(BenchSummary, GivesNoVerdictIfTheSpreadIsWide) {
  for (Row& row : results_.rows) row.slowest = row.rate / 2;
  EXPECT_THAT(verdict_of(results_), ElementsAre(HasSubstr("the spread is wide")));
}

}  // namespace
}  // namespace hopsum::bench
