#include "storage/read_limit.h"

#include <future>

#include "helpers/manifest_jobs.h"
#include "input/buffer_pool.h"

namespace hopsum::test {
namespace {

using namespace std::chrono_literals;

TEST(ReadLimit, KeepsToTheRateOverAnyFiveSecondsThoughReadsStall) {
  Engine engine;
  for (const uint64_t rate : {ReadLimit::kMinRate, uint64_t{200 * kMiB}}) {
    ReadLimit limit(engine, rate);
    std::mt19937_64 random(5);
    std::vector<std::pair<ReadLimit::Clock::time_point, uint64_t>> reads;
    ReadLimit::Clock::time_point now{1h};
    for (int count = 0; count < 2000; ++count) {
      const uint64_t bytes = 1 + random() % limit.step();
      now = std::max(now, limit.reserve(bytes, now));
      reads.emplace_back(now, bytes);
      now += count == 1000 ? 10s : count % 100 == 0 ? 150ms : 1ms;
    }
    for (size_t first = 0; reads[first].first + 5s < reads.back().first; first += 7) {
      uint64_t bytes = 0;
      size_t next = first;
      for (; reads[next].first < reads[first].first + 5s; ++next) bytes += reads[next].second;
      EXPECT_LT(bytes, 5.5 * rate);
      if (first > 1000 || next <= 1000) {
        EXPECT_GT(bytes, 4.5 * rate);
      }
    }
  }
}

TEST(ReadLimit, AWaitLeavesItsCoreToOtherTasksAndCanBeEnded) {
  Engine engine({.threads = 1});
  ReadLimit limit(engine, ReadLimit::kMinRate);
  std::promise<void> has_ended;
  engine.post([&] {
    EXPECT_THAT([&] { limit.wait_for(uint64_t{1} << 40); }, fails_with("cancelled"));
    has_ended.set_value();
  });
  engine.post([&] { limit.end(); });
  has_ended.get_future().wait();
  EXPECT_THAT([&] { ReadLimit(engine, 200); }, fails_with("at least 64 KiB"));
}

TEST(ReadLimit, ReadsInStepsGiveTheSameBytes) {
  const Scratch scratch;
  const Bytes content = random_bytes(40 * kKiB);
  const std::string path = scratch.write("file", content);
  Engine engine;
  for (const Caching caching : {Caching::kAuto, Caching::kDirectIfAble}) {
    const auto limit = std::make_shared<ReadLimit>(engine, 320 * kKiB);
    const BufferPool::Lent room = engine.buffers().lend(content.size());
    const ByteView bytes = limited(open_file(path, caching), limit)->read_uncached(100, content.size() - 100, *room);
    EXPECT_TRUE(std::ranges::equal(bytes, ByteView(content).subspan(100)));
  }
}

class LimitedJobs : public ManifestJobTest {};

TEST_F(LimitedJobs, PayForEveryByteThatTheyReadAndNotForHoles) {
  scratch_.write("d/small", random_bytes(1000));
  scratch_.write("d/large", random_bytes(3 * kMiB + 5));
  scratch_.write("d/sparse", "");
  scratch_.overwrite("d/sparse", 64 * kMiB, random_bytes(kChunkSize));
  const std::string header = R"({"t":{"dtype":"U8","shape":[1048576],"data_offsets":[0,1048576]}})";
  scratch_.write("model.safetensors",
                 static_cast<char>(header.size()) + std::string(7, '\0') + header + std::string(kMiB, 'w'));
  Session session({.rate = uint64_t{1} << 40});
  Transcript transcript;
  hash_files(session, {.paths = {"d"}, .recursive = true}, transcript);
  EXPECT_EQ(transcript.text, digests_under("d"));
  const uint64_t paid = session.read_limit()->reserved_bytes();
  EXPECT_GE(paid, 3 * kMiB + 1005 + kChunkSize);
  if (output_of("du -m d/sparse") == "1\td/sparse\n") {
    EXPECT_LT(paid, 4 * kMiB);
  }
  EXPECT_TRUE(hash_tensors(session, {{"model.safetensors"}}, transcript).ok);
  EXPECT_EQ(session.read_limit()->reserved_bytes() - paid, kMiB);
}

}  // namespace
}  // namespace hopsum::test
