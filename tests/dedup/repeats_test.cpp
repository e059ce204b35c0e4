#include <fcntl.h>

#include <map>

#include "dedup/corpus/compression.h"
#include "dedup/jobs.h"
#include "helpers/process.h"
#include "input/file.h"

namespace hopsum::test {
namespace {

using namespace std::string_literals;

class Repeats : public DedupJobTest {
 protected:
  void on_repeats(const RepeatGroup& group) override { listed_ += hex(group.digest); }
  void on_place(const LinePlace& place, bool is_last) override {
    listed_ += " " + place.path + ":" + std::to_string(place.line) + (is_last ? "\n" : "");
  }

  RepeatTotals find(const RepeatsRequest& request) { return find_repeats(session_, request, *this); }

  // The lines that are kept.
  std::string kept(RepeatsRequest request) {
    request.output = "kept";
    failures_.clear();
    EXPECT_TRUE(find(request).ok) << ::testing::PrintToString(failures_);
    std::string text = scratch_.read("kept");
    std::filesystem::remove("kept");
    return text;
  }

  // What it throws or reports. It must leave nothing behind.
  std::string refusal(RepeatsRequest request) {
    if (!request.output_folder) request.output = "kept";
    const Names before = everything_in(".");
    failures_.clear();
    try {
      EXPECT_FALSE(find(request).ok);
    } catch (const Error& error) {
      failures_.emplace_back(error.what());
    }
    EXPECT_EQ(everything_in("."), before);
    return ::testing::PrintToString(failures_);
  }

  static RepeatsRequest by_fields(const Names& fields, const Names& paths, const Names& against = {}) {
    return {paths, against, true, fields};
  }

  // Compressed as its name says.
  std::string write_packed(const std::string& name, std::string_view text) const {
    const Descriptor file = FileSystem::of_this_process().try_open(scratch_.write(name, ""), O_WRONLY);
    const auto encoder = dedup::Encoder::make(dedup::compression_for_name(name), file.get());
    encoder->write(bytes_of(text));
    encoder->finish();
    return scratch_.read(name);
  }

  static std::string rows(int first, int last) {
    std::string text;
    for (int row = first; row <= last; ++row) text += R"({"m":{"t":")" + std::to_string(row) + "\"},\"x\":NaN}\n";
    return text;
  }

  // Three shards of several blocks each, whose texts overlap.
  void write_shards() const {
    write_packed("in/0.gz", rows(1, 30'000));
    write_packed("in/1.zst", rows(20'001, 50'000));
    write_packed("in/sub/2", rows(45'001, 55'000) + rows(1, 9));
  }

  void shell(const std::string& command) const {
    ASSERT_EQ(Process(scratch_.path(), command).wait().status, 0) << command;
  }

  std::string listed_;
};

TEST_F(Repeats, AreDroppedFromLinesAndRecords) {
  scratch_.write("a", "\xEF\xBB\xBF{\"t\":\"x\",\"n\":1}\r\n\n{\"n\":1, \"t\":\"x\"}\n{\"t\":\"y\"}");
  scratch_.write("b", "{\"t\":\"y\"}\n{\"t\":\"x\",\"n\":2}\n");
  find({.paths = {"a", "b"}, .listed_places = 9});
  EXPECT_EQ(listed_, " a:4 b:1\n");
  const std::string by_field = "{\"t\":\"x\",\"n\":1}\r\n\n{\"t\":\"y\"}\n";
  EXPECT_EQ(kept(by_fields({"t"}, {"a", "b"})), by_field);
  EXPECT_EQ(kept(by_fields({}, {"a", "b"})), by_field + "{\"t\":\"x\",\"n\":2}\n");
  EXPECT_THAT([&] { find({.paths = {"a"}, .output = "b"}); }, fails_with("new file"));
}

TEST_F(Repeats, HaveAKeyAndKeepTheFileGivenFirst) {
  const std::string first =
      "{\"id\":1,\"text\":null}\n{\"id\":2,\"text\":null}\n{\"id\":3}\n{\"id\":3}\n{\"text\":0}\n{\"text\":-0}\n";
  scratch_.write("dir/x", first);
  scratch_.write("dir/a", "{\"text\": 0}\n");
  EXPECT_EQ(kept(by_fields({"text"}, {"dir/x", "dir"})), first);
  EXPECT_THAT(refusal(by_fields({"txet"}, {"dir"})), HasSubstr("no record has the field txet"));
}

TEST_F(Repeats, AreFoundInAHardLinkAcrossNestedSides) {
  scratch_.write("c/may/a", "linked\n");
  scratch_.write("c/june/b", "own\n");
  shell("ln c/may/a c/june/a");
  EXPECT_EQ(kept({{"c/june"}, {"c"}}), "own\n");
  EXPECT_EQ(kept({{"c/june/b"}, {"c"}}), "own\n");
  EXPECT_EQ(kept({{"c"}, {"c/may"}}), "own\n");
}

TEST_F(Repeats, LeaveNothingAfterAFailure) {
  write_shards();
  const std::string whole = scratch_.read("in/1.zst");
  scratch_.write("bad/cut.zst", whole.substr(0, whole.size() - 9));
  scratch_.write("bad/empty.gz", "");
  write_packed("bad/0.gz", "{}\n");
  scratch_.write("bad/page.gz", "<html>Forbidden</html>");
  scratch_.write("bad/deep", "{}\n" + std::string(300, '[') + std::string(300, ']'));
  const auto with = [&](const Names& paths, const Names& against = {}, const Names& fields = {}) {
    return refusal({paths, against, true, fields, false, BadRows::kDrop, {}, "out/new", "r", "s"});
  };
  EXPECT_THAT(with({"in", "bad/cut.zst"}), HasSubstr("bad/cut.zst: its zstd stream is cut short"));
  EXPECT_THAT(with({"in", "bad/empty.gz"}), HasSubstr("cut short"));
  EXPECT_THAT(with({"in", "bad"}), HasSubstr("in/0.gz and bad/0.gz would both need the name out/new/0.gz"));
  EXPECT_THAT(with({"in", "bad/page.gz"}), HasSubstr("bad/page.gz: it is damaged or misnamed"));
  EXPECT_THAT(with({"in", "bad/deep"}), HasSubstr("line 2: it is nested over the limit"));
  EXPECT_THAT(with({"in"}, {}, {"m.t", "m.x"}), HasSubstr("no record has the field m.x"));
  EXPECT_THAT(with({"in"}, {"in/"}), HasSubstr("against itself"));
  EXPECT_THAT(refusal({.paths = {"in"}, .output_folder = "in"}), HasSubstr("in/0.gz: it exists"));
}

TEST_F(Repeats, NameAFileThatIsMostlyNotJson) {
  scratch_.write("a", "{}");
  scratch_.write("b", "# Title");
  EXPECT_EQ(kept({.paths = {"a", "b"}, .records = true, .bad_rows = BadRows::kDrop}), "{}\n");
  EXPECT_THAT(notes_, HasSubstr("b: 1 of its 1 rows are not JSON"));
  EXPECT_THAT(refusal(by_fields({}, {"a", "b"})), HasSubstr("b: line 1: it is not JSON"));
}

TEST_F(Repeats, AreTheSamePastTheMemory) {
  std::string text;
  for (int line = 0; line < 650'000; ++line) text += (line % 3 == 0 ? "y" : std::to_string(line % 450'000)) + "\n";
  scratch_.write("in", text);
  const auto results = [&](uint64_t memory) {
    const std::string removed = std::to_string(memory);
    const std::string lines = kept(
        {.paths = {"in"}, .removed = removed, .listed_places = UINT64_MAX, .lists_digests = true, .memory = memory});
    return std::tuple(lines, scratch_.read(removed), std::exchange(listed_, {}));
  };
  EXPECT_TRUE(results(64 * kMiB) == results(1024 * kMiB));
}

TEST_F(Repeats, TakeSavedDigestsForTheDataButNoUnlikeOnes) {
  write_shards();
  RepeatsRequest request = by_fields({"m.t"}, {"in/0.gz", "in/1.zst"});
  request.saved_digests = "set";
  find(request);
  for (const char* other : {"set", "in"})
    EXPECT_TRUE(kept(by_fields({"m.t"}, {"in/sub"}, {other})) == rows(50'001, 55'000));

  EXPECT_THAT(refusal(by_fields({"x"}, {"in"}, {"set"})),
              HasSubstr("set: its digests are of records by m.t, and not of records by x"));
  EXPECT_THAT([&] { duplicates({{"in"}, {"set"}}); }, fails_with("and not of files"));
  request = by_fields({"m.t"}, {"in/sub"}, {"set"});
  request.function = {kKt256};
  EXPECT_THAT(refusal(request), HasSubstr("its digests are kt128"));
  request.function = {.customization = pattern(1)};
  EXPECT_THAT(refusal(request), HasSubstr("another customization"));
  request.function = {};
  const std::string whole = scratch_.read("set");
  std::mt19937_64 random(18);
  for (int round = 0; round < 12; ++round) {
    const size_t at = round % 4 < 2 ? 8 + random() % 64 : whole.size() - 1 - random() % 40;
    std::string damaged = whole.substr(0, round % 2 == 0 ? at : whole.size());
    if (at < damaged.size()) damaged[at] ^= 1;
    scratch_.write("set", damaged);
    EXPECT_THAT(refusal(request), HasSubstr("damaged or cut short"));
  }
}

TEST_F(Repeats, AreNotSoughtInWhatHasNoLines) {
  const std::pair<std::string, const char*> cases[] = {
      {"\xFD"
       "7zXZ\0\n"s,
       "it is xz"},
      {write_packed("in.gz", write_packed("in.gz", "a\n")), "it is compressed twice"},
      {write_packed("in.gz", "name" + std::string(253, '\0') + "ustar  \0"s), "it is tar"},
      {"PAR1\x15\n", "it is Parquet; use hopsum.deduplicate"},
      {"\x28\xB5\x2F\xFD\n", "its zstd stream is"},
      {"\xFF\xFE"
       "a\0\n\0"s,
       "it is UTF-16"},
      {"\x1F\4\x40\4\n\0"s, "it is UTF-16"}};
  for (const auto& [content, words] : cases) EXPECT_THAT(refusal({{scratch_.write("in", content)}}), HasSubstr(words));
  for (const char* content : {"[{},{}]\n", "[\n{},\n{}\n]"})
    EXPECT_THAT(refusal(by_fields({}, {scratch_.write("in", content)})), HasSubstr("one JSON array"));
  EXPECT_EQ(kept(by_fields({}, {scratch_.write("in", "[1]\n[ 1]")})), "[1]\n");
}

TEST_F(Repeats, AreNotSoughtInOtherCompressions) {
  const std::pair<const char*, const char*> names[] = {
      {"a.deflate", "deflate"}, {"a.lzma", "LZMA"}, {"a.LZ4", "LZ4"}, {"a.snappy", "Snappy"}, {"a.br", "Brotli"}};
  for (const auto& [name, format] : names) {
    scratch_.write(name, "short text is stored\nalmost as it is\n");
    for (const RepeatsRequest& request : {RepeatsRequest{{name}},
                                          {{scratch_.write("in", "a")}, {name}},
                                          {.paths = {name}, .records = true, .bad_rows = BadRows::kDrop}})
      EXPECT_THAT(refusal(request), HasSubstr(name + ": by its name it is "s + format));
    EXPECT_THROW(find({.paths = {"in"}, .output = "out"s + name}), RequestError);
  }
  const std::pair<std::string, const char*> starts[] = {{"x\x9C\n", "it is deflate"},
                                                        {"x\xDA\3\0\0\0\0\1"s, "it is deflate"},
                                                        {"]\0\0\x80\0"s, "it is LZMA"},
                                                        {"\xFF\6\0\0sNaPpY"s, "it is Snappy"},
                                                        {"a\0\0\0\n\0\0\0"s, "it is UTF-32"}};
  for (const auto& [start, words] : starts) EXPECT_THAT(refusal({{scratch_.write("in", start)}}), HasSubstr(words));
  for (const std::string& text :
       {"x^2\n"s, "HOPSET\n"s, "\0\0\0\0rest\n"s, "\0\0\0\0\0\0\0\n"s, "abcd\n\0\0\0\0\0\0\0\0\0\n"s})
    EXPECT_EQ(kept({{scratch_.write("in", text)}}), text);
}

TEST_F(Repeats, LeaveEachCsvFileItsHeader) {
  scratch_.write("in/a.csv", "id,t\n1,a\n");
  scratch_.write("in/b.CSV", "id,t\n2,b\n1,a\nid,t\n");
  scratch_.write("in/c.csv", "");
  write_packed("in/d.tsv.gz", "id,t\n3,c\n");
  scratch_.write("in/e.csv.txt", "id,t\n");
  EXPECT_EQ(find({.paths = {"in"}, .output_folder = "out", .listed_places = 9}).repeats, 3U);
  EXPECT_EQ(listed_, " in/a.csv:1 in/b.CSV:4 in/e.csv.txt:1\n in/a.csv:2 in/b.CSV:3\n");
  EXPECT_EQ(scratch_.read("out/b.CSV"), "id,t\n2,b\n");
  EXPECT_EQ(kept({{"out/d.tsv.gz"}}), "id,t\n3,c\n");
  EXPECT_EQ(kept({{"in"}}), "id,t\n1,a\n2,b\n3,c\n");

  scratch_.write("test.csv", "id,t\n1,a\n");
  EXPECT_EQ(kept({{"in"}, {"test.csv"}}), "id,t\n2,b\n3,c\n");
  find({.paths = {"in/a.csv", "in/d.tsv.gz"}, .against = {"test.csv"}, .output = "joined", .removed = "removed"});
  EXPECT_THAT(scratch_.read("removed"), HasSubstr(R"("in/d.tsv.gz","line":1,"kept":{"path":"in/a.csv","line":1})"));
  std::filesystem::create_symlink(scratch_.write("blob", "id,t\n1,a\n"), "link.csv");
  EXPECT_EQ(find({.paths = {"in/a.csv", "link.csv"}, .against = {"test.csv"}, .output_folder = "clean"}).known, 2U);
  EXPECT_EQ(scratch_.read("clean/a.csv") + scratch_.read("clean/link.csv"), "id,t\nid,t\n");
}

TEST_F(Repeats, AreNotSoughtInAGitLfsPointer) {
  scratch_.write("in", "{}\n");
  for (const std::string name : {"a.txt", "a.jsonl.gz"}) {
    scratch_.write(name,
                   "version https://git-lfs.github.com/spec/v1\noid sha256:" + std::string(64, '0') + "\nsize 9\n");
    for (const RepeatsRequest& request : {RepeatsRequest{{name}},
                                          {{"in"}, {name}},
                                          {.paths = {"in", name}, .records = true, .bad_rows = BadRows::kDrop}})
      EXPECT_THAT(refusal(request), HasSubstr(name + ": it is a Git LFS pointer"));
  }
}

TEST_F(Repeats, SaveNoSetThatLacksAFile) {
  scratch_.write("tests/one", "{\"t\":\"a\"}\n{}\n");
  scratch_.write("tests/two", "{\"q\":\"b\"}\n");
  RepeatsRequest request = by_fields({"t"}, {"tests"});
  request.saved_digests = "set";
  EXPECT_THAT(refusal(request), HasSubstr("tests/two: none of its records has the field t"));
  scratch_.write("tests/two", "");
  EXPECT_TRUE(find(request).ok);
  EXPECT_THAT(notes_, HasSubstr("tests/two: it is empty"));
  write_packed("set.gz", scratch_.read("set"));
  EXPECT_THAT(refusal(by_fields({"t"}, {"tests"}, {"set.gz"})), HasSubstr("keep it uncompressed"));
}

TEST_F(Repeats, NeverBreakACsvRecord) {
  const std::pair<const char*, std::string> broken[] = {
      {"a.csv", "id,text\n1,\"Hello\nRegards\"\n"},
      {"a.CSV", "\xEF\xBB\xBF\"two\r\nlines\";x\r\n"},
      {"a.tsv.gz", "1\t\"a \"\"quote\"\"\n\n\"\"\"\t2\n"},
      {"spark.csv", "1,\"a \\\"quote\\\" and\nmore\"\n"},
      {"spark.csv", "1,\"He wrote \\\"hi\\\"\nRegards\nAnn\"\n"},
      {"spark.csv", "1,\"C:\\\\\"\n2,\"\\\"hi\\\", and\nmore\\\\\",3\n"},
      {"backslash.csv", "1,\"a\\\"\"b\nc\"\n"},
      {"spaced.csv", "1, \"a\nsame\nb\"\n"},
      {"spaced.tsv", "1\t \"a\nb\" \t2\n"},
      {"stray.csv", "1, \"unclosed\n2,\"a\nb\"\n"},
      {"late.csv.zst", std::string(300'000, 'x') + ",\"" + std::string(600'000, '\n') + "\""},
      {"unnamed", "id,text\n1,\"a,b\"\n2,\"Hello\nRegards\"\n"}};
  for (const auto& [name, text] : broken) {
    write_packed(name, text);
    EXPECT_THAT(refusal({{name}}), HasSubstr(name + ": it is CSV, and lines "s)) << name;
  }
  const std::pair<const char*, std::string> whole[] = {
      {"b.csv", "id,text\n1,\"a \"\"b\"\", c\"\n2,5\" disk\n3,\"C:\\\"\n4,\"\"\n"},
      {"b.tsv", "\"Hello\" she said\t1\n\"unclosed\t2\nand \"so\" on\t3\nends in \"\n"},
      {"paths.csv", "1,\"C:\\\"\n2,\"D:\\\"\n3, \"a\" ,\"b\"\n"},
      {"prose.tsv", "1\tShe said, \"Hello.\n2\tGoodbye.\"\n"},
      {"prose", "Well, then\n\"This quote\nspans lines\"\n"},
      {"poem", "\"One\ntwo\",three\n"}};
  for (const auto& [name, text] : whole) EXPECT_EQ(kept({{scratch_.write(name, text)}}), text) << name;
}

// As `compress` writes it. It clears the table whenever that is full.
std::string lzw_compressed(std::string_view text, unsigned max_width) {
  std::vector<bool> bits;
  std::map<std::string_view, unsigned> table;
  unsigned width = 9, count = 0;
  const auto put = [&](unsigned code) {
    for (unsigned bit = 0; bit < width; ++bit) bits.push_back((code >> bit & 1) != 0);
    ++count;
  };
  const auto change_width = [&](unsigned next) {
    while (count % 8 != 0) put(0);
    width = next;
  };
  for (size_t size = 1; !text.empty(); text.remove_prefix(size)) {
    for (size = 1; size < text.size() && table.contains(text.substr(0, size + 1));) ++size;
    put(size == 1 ? static_cast<uint8_t>(text[0]) : table[text.substr(0, size)]);
    const unsigned next = 257 + table.size();
    if (next == 1U << max_width) {
      put(256);
      change_width(9);
      table.clear();
      continue;
    }
    if (next == 1U << width) change_width(width + 1);
    table.emplace(text.substr(0, size + 1), next);
  }
  std::string bytes{'\x1F', '\x9D', static_cast<char>(0x80 | max_width)};
  bytes.resize(3 + (bits.size() + 7) / 8);
  for (size_t bit = 0; bit < bits.size(); ++bit) bytes[3 + bit / 8] |= static_cast<char>(bits[bit] << bit % 8);
  return bytes;
}

TEST_F(Repeats, AreSoughtInWhateverGzipReads) {
  const std::string text = rows(1, 9000) + std::string(5000, 'a') + "\n", packed = write_packed("whole.gz", text);
  scratch_.write("text", text);
  scratch_.write("padded.gz", packed + std::string(300'000, '\0'));
  scratch_.write("members.gz", write_packed("empty.gz", "") + packed + scratch_.read("empty.gz") + '\0');
  scratch_.write("old.gz", "\x1F\x9E" + packed.substr(2));
  scratch_.write("12.Z", lzw_compressed(text, 12));
  scratch_.write("16.Z", lzw_compressed(text, 16));
  shell(R"sh(python3 -c 'import zipfile
for name, method, members in ("zip.gz", 8, 1), ("stored.gz", 0, 1), ("two.gz", 8, 2):
    with zipfile.ZipFile(name, "w", method) as archive:
        for member in range(members): archive.write("text", str(member))')sh");
  for (const std::string name : {"padded.gz", "members.gz", "old.gz", "12.Z", "16.Z", "zip.gz", "stored.gz"}) {
    EXPECT_TRUE(find({.paths = {name}, .output_folder = "out" + name}).ok) << name;
    shell("n=" + name + "; gzip -dc $n | cmp - text; gzip -dc out$n/$n | cmp - text");
  }

  EXPECT_THAT(refusal({{"two.gz"}}), HasSubstr("it is zip, with more than one file"));
  EXPECT_THAT(refusal({{scratch_.write("in", packed + "\0\0junk"s)}}),
              HasSubstr("followed by bytes that are not gzip"));
  EXPECT_THAT(refusal({{scratch_.write("in", scratch_.read("zip.gz").substr(0, 999))}}), HasSubstr("cut short"));
  EXPECT_THAT(refusal({{scratch_.overwrite("stored.gz", 999, bytes_of("!"))}}), HasSubstr("its zip stream is damaged"));
  EXPECT_THAT(refusal({{scratch_.overwrite("16.Z", 9, bytes_of("\xFF\xFF\xFF"))}}),
              HasSubstr("its LZW stream is damaged"));
}

TEST_F(Repeats, NeverPassOverAFileOfTheOtherData) {
  scratch_.write("train", "{\"t\":\"a\"}\n{\"t\":\"b\"}\n");
  scratch_.write("tests/one", "{\"t\":\"a\"}\n{}\n");
  RepeatsRequest request = by_fields({"t"}, {"train"}, {"tests"});
  request.bad_rows = BadRows::kKeep;
  EXPECT_EQ(kept(request), "{\"t\":\"b\"}\n");
  EXPECT_THAT(notes_, HasSubstr("tests/one: 1 of its 2 rows cannot be compared against"));
  const std::pair<const char*, const char*> cases[] = {{"", "it is empty"},
                                                       {"\n \n", "it is empty"},
                                                       {"# Title", "none of its rows is JSON"},
                                                       {"{\"t\":null}\n{\"t\":NaN}", "none of its records has a value"},
                                                       {"{\"q\":\"b\"}", "none of its records has the field t"}};
  for (const auto& [content, words] : cases) {
    scratch_.write("tests/two", content);
    EXPECT_THAT(refusal(request), HasSubstr("tests/two: "s + words));
  }
  request.selection.filter = {{"train"}, {"one"}};
  request.against_filter.excludes = {"two"};
  EXPECT_EQ(kept(request), "{\"t\":\"b\"}\n");
  request.against_filter = {};
  request.allows_absent_fields = true;
  EXPECT_EQ(kept(request), "{\"t\":\"b\"}\n");
  EXPECT_THAT(notes_, HasSubstr("tests/two: 1 of its 1 rows cannot be compared against"));

  find({.paths = {scratch_.write("empty", "")}, .saved_digests = "set"});
  for (const char* other : {"empty", "set"}) EXPECT_THAT(refusal({{"train"}, {other}}), HasSubstr("is empty"));
}

TEST_F(Repeats, NeverReadADamagedSetAsText) {
  for (const int count : {1, 3000}) {
    std::filesystem::remove("set");
    find({.paths = {scratch_.write("in", rows(1, count))}, .saved_digests = "set"});
    const std::string whole = scratch_.read("set");
    Names damaged{"\xEF\xBF\xBD" + whole.substr(1),
                  whole.substr(1),
                  whole.substr(40),
                  "XXXXXXXX" + whole.substr(8),
                  std::string(64, '\0') + whole.substr(64),
                  std::string(whole.size(), '\0'),
                  whole.substr(0, 7) + "\r" + whole.substr(7)};
    for (size_t at = 0; at < 9; ++at) {
      damaged.push_back(whole.substr(0, at));
      damaged.push_back(whole.substr(0, at) + 'X' + whole.substr(at + 1));
    }
    for (const std::string& content : damaged) {
      scratch_.write("folder/set", content);
      for (const char* other : {"folder/set", "folder"})
        EXPECT_THAT(refusal({{"in"}, {other}}), ::testing::ContainsRegex("folder/set: .*(set of digests|empty)"));
    }
  }
}

TEST_F(Repeats, MayBeVeryLongLinesInSeveralFiles) {
  const std::string line = "{\"t\":\"" + std::string(9 * kMiB, 'x') + "\"}\n";
  const std::string shard = "{\"t\":1}\n" + line + line + "{\"t\":2}\n";
  for (const char* name : {"in/a", "in/b", "in/c"}) scratch_.write(name, shard);
  EXPECT_TRUE(kept(by_fields({"t"}, {"in"})) == "{\"t\":1}\n" + line + "{\"t\":2}\n");
  EXPECT_EQ(find({.paths = {"in"}, .output_folder = "out"}).repeats, 9U);
}

TEST_F(Repeats, RefuseARequestThatCannotBeRight) {
  const RepeatsRequest requests[] = {{},
                                     {{"-", "-"}},
                                     {{"a"}, {"-"}},
                                     {.paths = {"a"}, .fields = {"t"}},
                                     by_fields({""}, {"a"}),
                                     {.paths = {"a"}, .output = "b.xz"},
                                     {.paths = {"a"}, .output = "b", .removed = "b"},
                                     {.paths = {"a"}, .output = "b", .output_folder = "c"},
                                     {.paths = {"-"}, .output_folder = "c"},
                                     {.paths = {"a"}, .memory = kMiB}};
  for (const RepeatsRequest& request : requests) EXPECT_THROW(find(request), RequestError);
}

}  // namespace
}  // namespace hopsum::test
