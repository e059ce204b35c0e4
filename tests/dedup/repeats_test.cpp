#include <fcntl.h>

#include "dedup/corpus/compression.h"
#include "dedup/jobs.h"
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

TEST_F(Repeats, RefuseARequestThatCannotBeRight) {
  const RepeatsRequest requests[] = {{},
                                     {{"-", "-"}},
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
