#include <cstring>
#include <set>

#include "core/kernel.h"
#include "dedup/chunks/chunker.h"
#include "dedup/chunks/estimate.h"
#include "dedup/cutter.h"
#include "dedup/files/find.h"
#include "helpers/support.h"
#include "storage/local_storage.h"

namespace hopsum::test {
namespace {

// As docs/formats.md defines them, a byte at a time.
std::vector<size_t> plain_chunks(ByteView data, size_t average) {
  static const Bytes kTable = expected_digest(bytes_of("hopsum gear table 1"), {kKt128, 128});
  const int bits = std::countr_zero(average);
  std::vector<size_t> sizes;
  uint32_t hash = 0;
  size_t size = 0;
  for (const uint8_t byte : data) {
    uint32_t low = 0, high = 0;
    std::memcpy(&low, &kTable[4 * (byte % 16)], 4);
    std::memcpy(&high, &kTable[64 + 4 * (byte / 16)], 4);
    hash = 2 * hash + (low ^ high);
    ++size;
    const int needed = size < average * 13 / 16 ? bits + 2 : bits - 2;
    if (size == 4 * average || (size >= average / 4 && std::countl_zero(hash) >= needed))
      sizes.push_back(std::exchange(size, 0));
  }
  if (size > 0) sizes.push_back(size);
  return sizes;
}

class Dedup : public ::testing::Test {
 protected:
  dedup::Scan scan() { return dedup::scan({scratch_.path()}, {}, context_); }

  Scratch scratch_;
  Engine engine_{{.threads = 3}};
  std::set<std::string> failed_;
  LocalStorage storage_{engine_};
  dedup::LocalCutter cutter_{engine_};
  dedup::Context context_{engine_,
                          storage_,
                          cutter_,
                          {},
                          [this](ByteView digests, size_t size) { return group_digests(engine_, digests, size); },
                          [this](const std::string& path, const std::string& /*why*/) { failed_.insert(path); }};
};

TEST_F(Dedup, FindsWhatAMapFromContentToNamesDoes) {
  std::mt19937_64 random(14);
  std::map<Bytes, std::vector<std::string>> names;
  for (int file = 0; file < 700; ++file) {
    // Few sizes, and contents that differ in one byte anywhere: every stage has work to do.
    Bytes content = pattern(std::array{0, 1, 300, 9000, 40'000, 70'000, 300'000}[random() % 7]);
    if (!content.empty()) content[random() % 3 * (content.size() - 1) / 2] = random() % 12;
    const std::string path = scratch_.write(
        std::to_string(random() % 5) + "/" + std::to_string(random() % 7) + "/" + std::to_string(file), content);
    if (!content.empty()) names[content].push_back(path);
  }
  std::set<std::vector<std::string>> expected, found;
  for (auto& [content, paths] : names) {
    std::ranges::sort(paths);
    if (paths.size() > 1) expected.insert(paths);
  }
  const std::vector<dedup::DuplicateSet> sets = dedup::find_duplicate_files(scan(), context_, {});
  for (const dedup::DuplicateSet& set : sets) {
    found.insert(set.paths);
    EXPECT_EQ(set.digest, hash(bytes_of(scratch_.read(set.paths[0]))));
  }
  EXPECT_EQ(found, expected);
  EXPECT_TRUE(std::ranges::is_sorted(sets, std::greater{}, &dedup::DuplicateSet::waste));
}

TEST_F(Dedup, LeavesOutFilesThatChangeOrVanishAfterTheScan) {
  for (const size_t size : {100, 20'000'000}) {
    for (const char* name : {"a", "b", "c", "d"}) scratch_.write(name, pattern(size));
    const dedup::Scan scanned = scan();
    usleep(20'000);
    const std::set<std::string> touched{scratch_.overwrite("b", 0, pattern(1)), scratch_.path("c")};
    std::filesystem::remove(scratch_.path("c"));

    EXPECT_THAT(dedup::find_duplicate_files(scanned, context_, {}).at(0).paths,
                ::testing::ElementsAre(scratch_.path("a"), scratch_.path("d")));
    EXPECT_EQ(std::exchange(failed_, {}), touched);
    for (const dedup::Savings& savings : dedup::estimate(scanned, context_, {})) EXPECT_EQ(savings.bytes, 2 * size);
    EXPECT_EQ(std::exchange(failed_, {}), touched);
  }
}

TEST_F(Dedup, CutsAndCountsAsThePlainDefinitionDoes) {
  const Bytes big = random_bytes(21 * kMiB + 3);
  Bytes shifted = pattern(77);
  shifted.insert(shifted.end(), big.begin(), big.begin() + 9 * kMiB);
  const std::map<std::string, Bytes> files{{"a", big}, {"b", shifted},     {"c", pattern(63)},
                                           {"d", {}},  {"e", Bytes(kMiB)}, {"f", shifted}};
  for (const auto& [name, content] : files) scratch_.write(name, content);

  for (const size_t average : {size_t{1024}, size_t{65536}}) {
    std::map<std::string, std::vector<size_t>> sizes;
    std::map<dedup::Method, std::map<std::string_view, size_t>> unique;
    const auto on_piece = [&](dedup::Method method, const std::string& path, uint64_t offset, uint64_t length,
                              ByteView digest) {
      const ByteView piece = ByteView(files.at(path.substr(path.size() - 1))).subspan(offset, length);
      ASSERT_EQ(copy_of(digest), hash(piece));
      unique[method][chars_of(piece)] = length;
      if (method == dedup::Method::kChunks) sizes[path].push_back(length);
    };
    const std::vector<dedup::Savings> all =
        dedup::estimate(scan(), context_, {.block_size = 5000, .chunk_size = average, .on_piece = on_piece});
    for (const auto& [name, content] : files)
      EXPECT_EQ(sizes[scratch_.path(name)], plain_chunks(content, average)) << name;
    EXPECT_NEAR(static_cast<double>(big.size()) / sizes[scratch_.path("a")].size(), average, average * 0.08);

    EXPECT_EQ(all.at(0).bytes - all[0].unique_bytes, shifted.size());
    for (const dedup::Savings& savings : {all.at(1), all.at(2)}) {
      uint64_t bytes = 0;
      for (const auto& [piece, length] : unique[savings.method]) bytes += length;
      EXPECT_EQ(savings.unique_bytes, bytes);
    }
    EXPECT_LT(all[2].unique_bytes, big.size() + kMiB);
  }
}

TEST(Chunker, CutsAsThePlainDefinitionDoesWithEveryKernel) {
  for (const CpuKernel* kernel : cpu_kernels()) {
    const dedup::Chunker chunker(256, *kernel);
    for (const size_t size : {31, 32, 33, 2079, 2080, 2081, 33'055, 33'056, 65'055, 65'056, 67'104, 300'001}) {
      const Bytes data = random_bytes(size, size);
      std::vector<dedup::Chunker::Boundary> boundaries;
      chunker.find_boundaries(data, 0, boundaries);
      std::vector<size_t> sizes;
      for (size_t start = 0; start < size; start += sizes.back())
        sizes.push_back(chunker.chunk_end(start, boundaries, size, true) - start);
      EXPECT_EQ(sizes, plain_chunks(data, 256)) << kernel->name << ", " << size;
    }
  }
}

}  // namespace
}  // namespace hopsum::test
