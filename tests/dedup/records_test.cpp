// The parts that deduplicate a corpus, and reclaim's use of the kernel's call.
#include <fcntl.h>
#include <linux/fs.h>

#include <map>
#include <nlohmann/json.hpp>

#include "dedup/corpus/json_record.h"
#include "dedup/corpus/line_blocks.h"
#include "dedup/corpus/memory_limit.h"
#include "dedup/corpus/partitions.h"
#include "dedup/files/reclaim.h"
#include "helpers/support.h"

namespace hopsum::test {
namespace {

using dedup::RecordKey;
using Fields = std::vector<std::string>;

// "=" and a string's bytes, the canonical form, or "none".
std::string key_of(dedup::RecordKeys& keys, const std::string& text) {
  const std::string padded = text + std::string(dedup::RecordKeys::kPadding, '"');
  std::string bytes = "earlier";
  const RecordKey key = keys.append(std::string_view(padded).substr(0, text.size()), bytes);
  if (key.kind == RecordKey::Kind::kNone) return "none" + bytes.substr(7);
  return (key.kind == RecordKey::Kind::kString ? "=" : "") + bytes.substr(7);
}

std::string key_of(const std::string& text, const Fields& fields = {}) {
  dedup::RecordKeys keys(fields);
  return key_of(keys, text);
}

TEST(JsonRecord, IgnoresFormButNeverContent) {
  EXPECT_EQ(key_of(" { \"b\": [{\"y\":null,\"x\":\"\\u0041\"}], \"a\": 1 }\r"), "{s1:a1;s1:b[{s1:xs1:As1:ynull;}]}");
  EXPECT_EQ(key_of(R"({"text":"t","id":{"text":2}})", {"text"}), "=t");
  const std::pair<const char*, const char*> different[] = {
      {"123456789012345678901234567890", "123456789012345678901234567891"},
      {"[1,2]", "[2,1]"},
      {"[1,2]", "[12]"},
      {R"("1")", "1"},
      {"[[],[]]", "[[[]]]"},
      {R"(1,"a":2)", "2"},
      {R"("x","a":"y")", R"("y")"},
      {"-0", "0"},
      {"1.0", "1"},
      {"1e999", "Infinity"},
      {"NaN", R"("NaN")"},
      {R"("\ud83d")", R"("\ud83e")"},
      {R"("\ud83d")", R"("\ufffd")"}};
  for (const Fields& fields : {Fields{}, Fields{"a"}}) {
    for (const auto& [a, b] : different)
      EXPECT_NE(key_of(std::string("{\"a\":") + a + "}", fields), key_of(std::string("{\"a\":") + b + "}", fields))
          << a;
    EXPECT_THAT([&] { key_of("{} {}", fields); }, fails_with("not JSON"));
    EXPECT_NO_THROW(key_of(std::string(256, '[') + std::string(256, ']'), fields));
    EXPECT_THAT([&] { key_of(std::string(257, '[') + std::string(257, ']'), fields); }, fails_with("nested"));
  }
}

TEST(JsonRecord, ReachesFieldsInWhatPythonWrites) {
  EXPECT_EQ(key_of(R"({"n":[NaN,-Infinity,1e999,"\udc00"],"t":"\ud83d\ude00"})", {"t"}), "=\xF0\x9F\x98\x80");
  EXPECT_EQ(key_of(R"({"t":"\ud83d\u0041"})", {"t"}), "s4:\xED\xA0\xBD\x41");
  EXPECT_EQ(key_of(R"({"m":{"a.b":{"u":"deep"}}})", {"m.a.b.u"}), "=deep");
  EXPECT_EQ(key_of(R"({"m":{"u":"nested"},"m.u":"dotted"})", {"m.u"}), "=dotted");
  EXPECT_EQ(key_of(R"({"b":2,"a":"x"})", {"a", "b"}), "s1:x,2;");
  EXPECT_EQ(key_of(R"({"t":[null]})", {"t"}), "[null;]");
  for (const char* text : {"{}", "[1]", R"({"m":null})", R"({"m":"u"})", R"({"m":{"u":null}})", R"({"m":{"u":1}})"})
    EXPECT_EQ(key_of(text, {"m.u", "other"}), "none") << text;
}

TEST(JsonRecord, HasNoKeyIfAFieldIsMissingOrAllAreNullOrNan) {
  const std::pair<const char*, const char*> cases[] = {{R"({"a":"x"})", "none"},
                                                       {R"({"a":"x","m":null})", "none"},
                                                       {R"({"a":"x","m":NaN})", "none"},
                                                       {R"({"a":null,"m":{"u":NaN}})", "none"},
                                                       {R"({"a":NaN,"m":{"u":NaN}})", "none"},
                                                       {R"({"a":null,"m":{"u":null}})", "none"},
                                                       {R"({"a":"x","m":{"u":null}})", "s1:x,null;"},
                                                       {R"({"a":"x","m":{"u":NaN}})", "s1:x,NaN;"},
                                                       {R"({"a":null,"m":{"u":"x"}})", "null;,s1:x"}};
  for (const auto& [text, key] : cases) EXPECT_EQ(key_of(text, {"a", "m.u"}), key) << text;
  EXPECT_EQ(key_of(R"({"a":NaN})", {"a"}), "none");
  for (const std::string value :
       {"Infinity", "-Infinity", R"("NaN")", R"("null")", R"("")", "[]", "{}", "[NaN]", R"({"a":null})"})
    EXPECT_NE(key_of("{\"a\":" + value + "}", {"a"}), "none") << value;
  EXPECT_EQ(key_of(R"({"a":NaN})"), "{s1:aNaN;}");
}

TEST(JsonRecord, SortsNamesByWhatTheirEscapesStandFor) {
  EXPECT_EQ(key_of(R"([ {"b" : 1, "\u0061\n" : { "z":[ ] , "\u007a":{ } } ,"a":3 } , 4 ])"),
            "[{s1:a3;s2:a\n{s1:z[]s1:z{}}s1:b1;}4;]");
}

// nlohmann's parser is the judge of strict JSON. A NaN put in front sends a record past simdjson, to the same key.
TEST(JsonRecord, AgreesWithAnotherParserOnMutatedRecords) {
  const Fields seeds{R"({"t":"caf\u00e9 \"a long enough string\"\n\ud83d\ude00","m":{"u":"x","v":[1,-20,true,null]}})",
                     R"({ "m" : {"u":{"b":[],"a":{}}} , "t" : 12.5e-3, "é\\":false })"};
  const Fields tokens{"\"",
                      "\\",
                      "\\u",
                      "d83d",
                      "\\udc00",
                      "{",
                      "}",
                      "[",
                      "]",
                      ",",
                      ":",
                      "0",
                      "-",
                      "+",
                      ".",
                      "e",
                      " ",
                      "\t",
                      "\x1F",
                      "\xC3",
                      "\xED\xA0\xBD",
                      "null",
                      "\"t\":",
                      "\\/",
                      std::string(1, '\0')};
  std::mt19937_64 random(15);
  dedup::RecordKeys whole({}), one({"t"}), two({"m.u", "t"});
  int accepted = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string text = seeds[random() % seeds.size()];
    for (uint64_t edits = 1 + random() % 2; edits > 0; --edits) {
      const size_t at = 1 + random() % text.size(), count = random() % 40 == 0 ? text.size() : random() % 3;
      text.replace(at, count, random() % 4 == 0 ? "" : tokens[random() % tokens.size()]);
    }
    bool is_json = text.find('\0') == std::string::npos, is_pythons = false;
    nlohmann::json parsed;
    try {
      parsed = nlohmann::json::parse(text);
    } catch (const nlohmann::json::exception& error) {
      is_json = false;
      is_pythons = error.id == 406 || std::string_view(error.what()).find("surrogate") != std::string_view::npos;
    }
    std::vector<std::optional<std::string>> keys;
    for (dedup::RecordKeys* parser : {&whole, &one, &two}) {
      try {
        keys.emplace_back(key_of(*parser, text));
      } catch (const Error&) {
        keys.emplace_back();
      }
      ASSERT_EQ(keys.back().has_value(), is_pythons ? keys[0].has_value() : is_json) << text;
    }
    if (!is_json || parsed.empty()) continue;
    ++accepted;
    ASSERT_EQ(keys[1], key_of(one, "{\"\\u0001\":NaN," + text.substr(1))) << text;
    ASSERT_EQ(keys[2], key_of(two, "{\"\\u0001\":NaN," + text.substr(1))) << text;
    if (keys[1]->starts_with('=')) {
      ASSERT_EQ(keys[1]->substr(1), parsed["t"].get<std::string>()) << text;
    }
  }
  EXPECT_GT(accepted, 2000);
}

TEST(LineBlocks, GiveEveryLineOfAnyStreamOrFail) {
  const Scratch scratch;
  std::mt19937_64 random(16);
  std::string text;
  for (const size_t size : {262'143, 0, 700'000, 5}) text += std::string(size, 'x') + '\n';
  for (int line = 0; line < 30'000; ++line) text += std::to_string(random() % 1000) + '\n';
  const auto read = [&](const std::string& bytes, size_t limit) {
    const std::string path = scratch.write("in", bytes);
    Session session;
    std::mutex turn;
    dedup::LineBlocks blocks({path, File::open(path)->version(), dedup::kNoFolder},
                             {.cuts = {dedup::Cut::kLines}, .max_line_size = limit}, session.storage(), turn);
    std::string lines;
    for (dedup::LineBlock block; blocks.next(block);) lines.append(block.room, 0, block.starts.back());
    return lines;
  };
  for (const auto compression : {dedup::Compression::kNone, dedup::Compression::kGzip, dedup::Compression::kZstd}) {
    const Descriptor file = FileSystem::of_this_process().try_open(scratch.write("packed", ""), O_WRONLY);
    const auto encoder = dedup::Encoder::make(compression, file.get());
    encoder->write(bytes_of(text));
    encoder->finish();
    const std::string packed = scratch.read("packed");
    EXPECT_TRUE(read(packed + packed, 700'000) == text + text);
    EXPECT_THAT([&] { read(packed, 699'999); }, fails_with("line 3 is over the limit"));
    for (int round = 0; round < 20 && compression != dedup::Compression::kNone; ++round) {
      const size_t size = round < 5 ? packed.size() - 1 - round : 4 + random() % (packed.size() - 4);
      EXPECT_THAT([&] { read(packed.substr(0, size), kMiB); }, fails_with("cut short")) << size;
      std::string damaged = packed;
      damaged[std::max<size_t>(size, 10)] ^= 0x55;
      EXPECT_THROW(read(damaged, kMiB), Error) << size;
    }
  }
}

TEST(Partitions, GroupAlikeInAnyMemory) {
  const Scratch scratch;
  Engine engine({.backend = Backend::kCpu});
  for (const uint64_t memory : {kKiB, 64 * kMiB}) {
    dedup::Partitions partitions(32, scratch.path(), memory);
    std::map<Bytes, std::vector<uint64_t>> expected, found;
    std::mt19937_64 random(17);
    for (uint64_t place = 0; place < 20'000; ++place) {
      // One is very common, and many share their first bytes.
      Bytes digest = random_bytes(32, random() % 4 == 0 ? 0 : random() % 9000);
      if (digest[31] < 64) digest[0] = digest[1] = 0;
      partitions.add(digest, {place, 0});
      if (place % 100 != 0) expected[digest].push_back(place);
    }
    partitions.visit({[&](ByteView digests) { return group_digests(engine, digests, 32); },
                      [](uint64_t place) { return place % 100 == 0; },
                      [&](ByteView digest, const dedup::Partitions::Members& members) {
                        EXPECT_FALSE(found.contains(copy_of(digest)));
                        members([&](auto part) {
                          for (const auto member : part) found[copy_of(digest)].push_back(uint64_t{member.place});
                        });
                      },
                      true});
    EXPECT_TRUE(found == expected) << memory;
    EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  }
}

TEST(SpillSorter, SortsRunsOfAnyNumber) {
  const Scratch scratch;
  for (const size_t count : {0, 16, 17, 32, 1000}) {
    dedup::SpillSorter<uint8_t> sorter(scratch.path(), 16);
    Bytes items = random_bytes(count), sorted;
    for (const uint8_t item : items) sorter.add(item);
    sorter.drain([&](uint8_t item) { sorted.push_back(item); });
    std::ranges::sort(items);
    EXPECT_EQ(sorted, items);
  }
}

TEST(MemoryLimit, IsTheTightestCgroups) {
  const Scratch scratch;
  scratch.write("fs/a/memory.max", "5000000\n");
  scratch.write("fs/a/b/memory.max", "max\n");
  scratch.write("fs/memory/c/memory.limit_in_bytes", "7000000\n");
  EXPECT_EQ(dedup::memory_limit(scratch.write("v2", "0::/a/b\n"), scratch.path("fs")), 5'000'000U);
  EXPECT_EQ(dedup::memory_limit(scratch.write("v1", "3:cpu:/a\n2:memory:/c\n"), scratch.path("fs")), 7'000'000U);
}

// The results that ioctl_fideduperange(2) documents.
TEST(ShareStorage, GoesOnAfterPartialResultsAndStopsAtRefusals) {
  std::vector<uint64_t> offsets;
  const auto share = [&](int last_status, uint64_t step) {
    offsets.clear();
    return dedup::share_storage(3, 4, 10'000, [&](int /*source*/, file_dedupe_range& range) {
      offsets.push_back(range.src_offset);
      EXPECT_EQ(range.info->dest_offset, range.src_offset);
      range.info->bytes_deduped = std::min<uint64_t>(step, range.src_length);
      range.info->status = offsets.size() == 3 ? last_status : FILE_DEDUPE_RANGE_SAME;
      return 0;
    });
  };
  EXPECT_TRUE(share(FILE_DEDUPE_RANGE_SAME, 4096));
  EXPECT_EQ(offsets, (std::vector<uint64_t>{0, 4096, 8192}));
  EXPECT_FALSE(share(-EXDEV, 4096));
  EXPECT_THAT([&] { share(FILE_DEDUPE_RANGE_DIFFERS, 4096); }, fails_with("has changed"));
  EXPECT_THAT([&] { share(-EPERM, 4096); }, fails_with("not permitted"));
  EXPECT_THAT([&] { share(FILE_DEDUPE_RANGE_SAME, 0); }, fails_with("shared nothing"));
}

}  // namespace
}  // namespace hopsum::test
