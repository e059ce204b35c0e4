#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/kernel.h"
#include "dedup/corpus/lines.h"
#include "dedup/jobs.h"
#include "dedup/near_reference.h"

namespace hopsum::test {
namespace {

using nlohmann::json;
using reference::Writer;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

class Near : public DedupJobTest {
 protected:
  void on_repeats(const RepeatGroup& group) override { listed_ += std::to_string(group.count) + " times:"; }
  void on_place(const LinePlace& place, bool is_last) override {
    listed_ += " " + place.path + ":" + std::to_string(place.line) + (is_last ? "\n" : "");
  }

  void write_records(const std::string& name, const std::vector<json>& records) const {
    std::string lines;
    for (const json& record : records) lines.append(record.dump()).append("\n");
    scratch_.write(name, lines);
  }

  void write_texts(const std::string& name, const Names& texts) const {
    std::vector<json> records(texts.size());
    std::ranges::transform(texts, records.begin(), [](const std::string& text) { return json{{"t", text}}; });
    write_records(name, records);
  }

  // The entries of the list of removed lines, by line. By default, it reads the field "t" of the file "in".
  std::map<size_t, json> removed(RepeatsRequest request, Session* session = nullptr) {
    if (request.paths.empty()) {
      request.paths = {"in"};
      request.records = true;
      if (request.fields.empty()) request.fields = {"t"};
    }
    request.removed = "removed";
    totals_ = find_repeats(session != nullptr ? *session : session_, request, *this);
    EXPECT_TRUE(totals_.ok) << ::testing::PrintToString(failures_);
    std::map<size_t, json> entries;
    std::istringstream lines(scratch_.read("removed"));
    for (std::string line; std::getline(lines, line);) {
      const json entry = json::parse(line);
      entries[entry["line"]] = entry;
    }
    std::filesystem::remove("removed");
    return entries;
  }

  // Such as "3>1 4>test:2", for each dropped line and the one that is kept for it.
  std::string drops(const RepeatsRequest& request) {
    std::string text;
    for (const auto& [line, entry] : removed(request)) {
      const json& kept = entry["kept"];
      text.append(text.empty() ? "" : " ").append(std::to_string(line)).append(">");
      if (kept.is_null()) continue;
      if (kept["path"] != entry["path"]) text.append(kept["path"].get<std::string>()).append(":");
      text.append(kept.value("line", json()).dump()).append(kept.value("field", ""));
    }
    return text;
  }

  // What it throws or reports. It must leave nothing behind.
  std::string refusal(RepeatsRequest request) {
    request.output = "kept";
    const Names before = everything_in(".");
    failures_.clear();
    try {
      EXPECT_FALSE(find_repeats(session_, request, *this).ok);
    } catch (const Error& error) {
      failures_.emplace_back(error.what());
    }
    EXPECT_EQ(everything_in("."), before);
    return ::testing::PrintToString(failures_);
  }

  // Families of texts in all scripts. Each is an edit of an earlier one of its family, so they form chains.
  Names families(size_t count, size_t least_words, size_t most_edits) {
    Names texts;
    while (texts.size() < count) {
      const size_t script = writer_.below(Writer::kScripts);
      std::vector<Writer::Text> family{writer_.text(least_words + writer_.below(80), script)};
      for (size_t left = writer_.below(6); left > 0; --left)
        family.push_back(writer_.edited(family[writer_.below(family.size())], writer_.below(most_edits + 1), script));
      for (const Writer::Text& text : family) {
        texts.push_back(Writer::joined(text));
        std::swap(texts.back(), texts[writer_.below(texts.size())]);
      }
    }
    return texts;
  }

  std::string sentence(size_t words, size_t script = Writer::kLatin) {
    return Writer::joined(writer_.text(words, script));
  }

  std::string long_text(size_t kilobytes) {
    const std::string part = sentence(150);
    std::string text;
    while (text.size() < kilobytes << 10) text.append(part).append(std::to_string(text.size()));
    return text;
  }

  static RepeatsRequest near(double threshold) { return {.paths = {}, .near = threshold}; }
  static RepeatsRequest overlap(const Names& tests = {"test"}) {
    return {.paths = {}, .against = tests, .overlap = 13};
  }

  Writer writer_{7};
  RepeatTotals totals_;
  std::string listed_;
};

TEST_F(Near, DropsOnlyWhatAllPairsProveAndMissesLittle) {
  for (const auto& [threshold, shingle] : {std::pair(0.5, 5), {0.8, 5}, {0.9, 2}, {1.0, 3}}) {
    const Names texts = families(250, 1, 3);
    std::vector<json> records(texts.size());
    std::vector<reference::Set> sets(texts.size());
    for (size_t at = 0; at < texts.size(); ++at) {
      records[at] = {{"t", texts[at]}, {"score", writer_.below(4)}};
      sets[at] = reference::shingles(texts[at], shingle);
    }
    write_records("in", records);
    RepeatsRequest request = near(threshold);
    request.shingle = shingle;
    if (threshold != 0.8) request.keep_highest = "score";
    const std::map<size_t, json> dropped = removed(request);

    std::vector<size_t> order(texts.size()), kept;
    std::iota(order.begin(), order.end(), 0);
    if (request.keep_highest)
      std::ranges::stable_sort(order, std::greater{}, [&](size_t at) { return records[at]["score"].get<int>(); });
    size_t missed = 0;
    for (const size_t at : order) {
      if (const auto entry = dropped.find(at + 1); entry != dropped.end()) {
        const size_t original = entry->second["kept"]["line"].get<size_t>() - 1;
        EXPECT_THAT(kept, ::testing::Contains(original));
        EXPECT_EQ(entry->second["similarity"], reference::jaccard(sets[at], sets[original]));
        EXPECT_GE(entry->second["similarity"], threshold);
        continue;
      }
      const auto is_similar = [&](size_t other) { return reference::jaccard(sets[at], sets[other]) >= threshold; };
      if (std::ranges::any_of(kept, is_similar)) ++missed;
      kept.push_back(at);
    }
    EXPECT_GT(dropped.size(), 25U) << threshold;
    EXPECT_LE(missed, threshold == 1 ? 0 : dropped.size() / 25) << threshold;
    EXPECT_EQ(totals_.repeats, dropped.size());
    EXPECT_EQ(totals_.crowded, 0U);
  }
}

// No pair of these is close to the threshold, so the bands should miss none.
TEST_F(Near, EqualsAllPairsOnClearCases) {
  const Names texts = families(150, 150, 1);
  write_texts("in", texts);
  std::map<size_t, reference::Set> kept;
  std::string expected;
  for (size_t line = 1; line <= texts.size(); ++line) {
    const reference::Set set = reference::shingles(texts[line - 1], 5);
    const auto original =
        std::ranges::find_if(kept, [&](const auto& each) { return reference::jaccard(set, each.second) >= 0.6; });
    if (original == kept.end()) {
      kept[line] = set;
    } else {
      expected.append(expected.empty() ? "" : " ").append(std::to_string(line) + ">" + std::to_string(original->first));
    }
  }
  EXPECT_EQ(drops(near(0.6)), expected);
}

TEST_F(Near, FindsNineTenthsAtTheThresholdAndNearlyAllAboveIt) {
  constexpr size_t kPairs = 1000;
  for (const size_t percent : {50, 65, 80, 90, 95}) {
    for (const size_t shared : {percent, percent + 5}) {
      Names texts;
      while (texts.size() < 2 * kPairs) {
        const Writer::Text text = writer_.text(104, texts.size() % 4 == 0 ? Writer::kHan : Writer::kLatin);
        texts.insert(texts.end(), {Writer::joined(text), Writer::joined(text, 0, shared + 4)});
      }
      write_texts("in", texts);
      EXPECT_GE(removed(near(percent / 100.0)).size(), shared == percent ? 900U : 980U) << percent << " " << shared;
    }
  }
}

TEST_F(Near, FollowsNoChain) {
  const Writer::Text text = writer_.text(300);
  const auto from = [&](size_t first) { return Writer::joined(text, first, 204); };
  write_texts("in", {from(0), from(40), from(80), from(40), from(81)});
  EXPECT_EQ(drops(near(0.5)), "2>1 4>1 5>3");
  EXPECT_EQ(totals_.near, 3U);
}

TEST_F(Near, MatchesShortTextsOnlyApartFromCaseAndSpacing) {
  write_texts("in", {"Hello,  World", " hello,\u00A0world\n", "hello world", "", " ", "?!", "!?", "what is 2+2 now",
                     "What is 2*2 now", "what is 2 + 2, now?"});
  EXPECT_EQ(drops(near(0.8)), "2>1 5>4 10>8");
}

TEST_F(Near, TellsTextsOfEmojiApart) {
  const auto six = [](const std::string& each) { return each + each + each + each + each + each; };
  write_texts("in", {six("❤\uFE0F "), six("☠\uFE0F "), six("❤\uFE0F  "), "👩\u200D🚀", "👩🚀"});
  EXPECT_EQ(drops(near(0.8)), "3>1");
}

TEST_F(Near, GivesOneResultForAnyThreadsMemoryAndInstructionSet) {
  Names texts = families(5000, 40, 3);
  const std::string common = sentence(60);
  for (size_t at = 0; at < texts.size(); at += 5) texts[at] = common + sentence(5 + writer_.below(15));
  write_texts("in", texts);
  RepeatsRequest request = near(0.75);
  const std::map<size_t, json> expected = removed(request);
  const uint64_t crowded = totals_.crowded;
  EXPECT_GT(crowded, 0U);
  request.memory = 64 << 20;
  for (unsigned threads = 1; const CpuKernel* kernel : cpu_kernels()) {
    Session session({.engine = {.threads = threads++, .kernel = kernel}});
    EXPECT_TRUE(removed(request, &session) == expected) << kernel->name;
    EXPECT_EQ(totals_.crowded, crowded);
  }

  // With far less memory than a request may ask for, all that can go to temporary files does.
  dedup::Context context(session_, *this, {});
  dedup::Decider decider(context, {{.near = 0.75}, ".", 1 << 20});
  dedup::Sketcher sketcher({.near = 0.75}, nullptr);
  decider.begin_shard({});
  for (uint64_t line = 1; line <= texts.size(); ++line) {
    Bytes sketch;
    sketcher.append(texts[line - 1], {}, sketch);
    decider.add({{&line, 1}, {}, Bytes(32), sketch});
  }
  decider.end_shard();
  decider.propose();
  for (const uint64_t line : decider.wanted_rows(0)) decider.add_text({0, line}, texts[line - 1]);
  EXPECT_EQ(decider.decide().repeats, expected.size());
  decider.take_drops(
      [&](const dedup::DroppedRow& each) { EXPECT_EQ(expected.at(each.row.row)["kept"]["line"], each.kept->row); });
}

TEST_F(Near, TakesManyCopiesOfOnePage) {
  Writer::Text page = writer_.text(200);
  Names texts(5000);
  for (std::string& text : texts) text = Writer::joined(writer_.edited(page, 1));
  write_texts("in", texts);
  EXPECT_GE(removed(near(0.8)).size(), texts.size() - 2);
  EXPECT_EQ(totals_.crowded, 0U);
}

TEST_F(Near, KeepsPagesOfOneTemplateButNotTheirCopies) {
  const std::string common = sentence(150);
  Names texts(3000);
  for (std::string& text : texts) text = common + sentence(25);
  texts.insert(texts.end(), {texts[2998], texts[2999] + "more"});
  write_texts("in", texts);
  EXPECT_EQ(drops(near(0.8)), "3001>2999 3002>3000");
  EXPECT_GT(totals_.crowded, 2000U);
}

TEST_F(Near, TakesLongRecords) {
  const std::string text = long_text(9000);  // over the size at which threads take turns
  scratch_.write("in", text + "\nshort\n" + text + "and more\n");
  EXPECT_EQ(drops({.paths = {"in"}, .memory = 64 << 20, .near = 0.9}), "3>1");
}

TEST_F(Near, HoldsInputsAgainstOtherDataThatIsNeverDropped) {
  const std::string one = sentence(100), two = sentence(100);
  write_texts("test", {one, one + "x", two + "a b c"});
  write_records("in", {{{"t", two}, {"s", 9}}, {{"t", one + "x"}, {"s", 9}}, {{"t", "other"}}});
  RepeatsRequest request = near(0.8);
  request.against = {"test"};
  request.keep_highest = "s";
  request.listed_places = 10;
  EXPECT_EQ(drops(request), "1>test:3 2>test:1");
  EXPECT_EQ(totals_.known, 2U);
  EXPECT_THAT(listed_, AllOf(HasSubstr("2 times: test:3 in:1\n"), HasSubstr("2 times: test:1 in:2\n")));
}

TEST_F(Near, JoinsFieldsAndComparesOtherValuesExactly) {
  const std::string text = sentence(100);
  scratch_.write("in", R"({"a":")" + text + R"(","b":"x"}
{"b":null,"a":")" + text + R"(","n":NaN}
{"a":[1],"b":"x"}
oops

{"a":[1],"b":"x"}
{"a":[1],"b":"X"}
{"a":"no b"}
)");
  RepeatsRequest request = near(0.8);
  request.fields = {"b", "a"};
  request.bad_rows = BadRows::kDrop;
  EXPECT_EQ(drops(request), "2>1 4> 6>3");
  EXPECT_EQ(totals_.textless, 3U);
  EXPECT_EQ(totals_.keyless, 1U);
}

TEST_F(Near, KeepsTheHeadersOfCsvFiles) {
  scratch_.write("in/a.csv", "id,Name\n1,Bo\nid,Name\n");
  scratch_.write("in/b.csv", "id,Name\n1,BO\n");
  scratch_.write("in/c.csv", "id,name\n");
  scratch_.write("test", "id,name\n");
  find_repeats(session_, {.paths = {"in"}, .output = "joined", .near = 0.8}, *this);
  EXPECT_EQ(scratch_.read("joined"), "id,Name\n1,Bo\nid,name\n");
  find_repeats(session_, {.paths = {"in"}, .against = {"test"}, .output_folder = "out", .near = 0.8, .overlap = 13},
               *this);
  EXPECT_EQ(scratch_.read("out/a.csv") + scratch_.read("out/b.csv"), "id,Name\n1,Bo\nid,Name\n");
}

TEST_F(Near, SavesTheDigestsOfAllInputs) {
  const std::string text = sentence(100), question = sentence(20);
  write_texts("test", {question});
  write_texts("in", {text, text + "x", text, question + "y"});
  RepeatsRequest request = overlap();
  request.near = 0.8;
  request.saved_digests = "saved";
  EXPECT_EQ(drops(request), "2>1 3>1 4>test:1");
  EXPECT_EQ(removed({.paths = {}, .against = {"saved"}}).size(), 4U);
  EXPECT_EQ(totals_.known, 4U);
}

TEST_F(Near, OverlapEqualsASearchForEachRun) {
  for (const int run_words : {13, 5, 20}) {
    std::vector<std::pair<size_t, Writer::Text>> sources;
    Names tests, texts;
    while (tests.size() < 60) {
      const size_t script = tests.size() % Writer::kScripts, scale = script == Writer::kThai  ? 4
                                                                     : script == Writer::kHan ? 2
                                                                                              : 1;
      Writer::Text text = writer_.text(1 + writer_.below(25 * scale), script);
      if (tests.size() >= 48) text = writer_.edited(sources[tests.size() - 48].second, writer_.below(2), script);
      sources.emplace_back(script, text);
      tests.push_back(Writer::joined(text));
    }
    while (texts.size() < 300) {
      const auto& [script, source] = sources[writer_.below(sources.size())];
      const std::string part = Writer::joined(source, writer_.below(2) * writer_.below(4),
                                              source.size() - writer_.below(2) * writer_.below(4));
      texts.push_back(writer_.below(4) == 0
                          ? part
                          : sentence(writer_.below(9), script) + part + sentence(writer_.below(9), script));
    }
    write_texts("test", tests);
    write_texts("in", texts);
    RepeatsRequest request = overlap();
    request.overlap = run_words;
    const std::map<size_t, json> dropped = removed(request);

    std::vector<Names> runs(tests.size());
    std::ranges::transform(tests, runs.begin(),
                           [&](const std::string& test) { return reference::sought(test, run_words); });
    std::set<size_t> found;
    std::set<std::string> seen;
    for (size_t line = 1; line <= texts.size(); ++line) {
      const std::string searched = reference::searched(texts[line - 1]);
      std::vector<size_t> hits;
      for (size_t test = 0; test < tests.size(); ++test) {
        if (std::ranges::any_of(runs[test],
                                [&](const std::string& run) { return searched.find(run) != std::string::npos; }))
          hits.push_back(test + 1);
      }
      found.insert(hits.begin(), hits.end());
      const bool is_repeat = !seen.insert(texts[line - 1]).second;
      ASSERT_EQ(dropped.contains(line), is_repeat || !hits.empty()) << texts[line - 1];
      if (hits.empty()) continue;
      EXPECT_EQ(dropped.at(line)["kept"], (json{{"path", "test"}, {"line", hits[0]}}));
      EXPECT_EQ(dropped.at(line)["overlap"], true);
    }
    ASSERT_EQ(totals_.test_files.size(), 1U);
    EXPECT_EQ(totals_.test_files[0].found, found.size());
    EXPECT_EQ(totals_.test_files[0].too_short,
              std::ranges::count_if(runs, [](const Names& each) { return each[0][0] == '\n'; }));
    EXPECT_GT(totals_.overlapping, 50U);
    EXPECT_LT(totals_.overlapping, 280U);
  }
}

TEST_F(Near, OverlapHasItsLimitsAtEightAndThirteenWords) {
  const Writer::Text latin = writer_.text(20), han = writer_.text(40, Writer::kHan),
                     thai = writer_.text(80, Writer::kThai);
  const std::string seven = "One two three four five six seven", eight = sentence(8);
  write_texts("test", {Writer::joined(latin), Writer::joined(han), Writer::joined(thai), seven, eight});
  write_texts("in", {Writer::joined(latin, 3, 12), Writer::joined(latin, 3, 13), Writer::joined(han, 3, 25),
                     Writer::joined(han, 3, 26), Writer::joined(thai, 3, 51), Writer::joined(thai, 3, 52),
                     seven + " more", "ONE two  three four five six seven", "x" + eight, "x " + eight + "y"});
  EXPECT_EQ(drops(overlap()), "2>test:1 4>test:2 6>test:3 8>test:4 10>test:5");
}

TEST_F(Near, OverlapSeesThroughInvisibleCharacters) {
  scratch_.write("test", "\uFEFFWhy?\r\nWhich of her friends bought the most clips?\r\n");
  scratch_.write("in", "why?\n✔\uFE0FWhich of her fri\u00ADends bought the most clips? None.\n");
  EXPECT_EQ(drops({.paths = {"in"}, .against = {"test"}, .overlap = 13}), "1>test:1 2>test:2");
}

TEST_F(Near, OverlapSearchesEachStringOfAnUntidyRecord) {
  const std::string question = sentence(13);
  write_records("test", {{{"q", question}}});
  write_records("in", {{{"t", question + "a"}},
                       {{"t", question + "b"}, {"a", 1984}},
                       {{"t", "x"}, {"a", nullptr}},
                       {{"t", "x"}},
                       {{"t", "x"}, {"a", 1}},
                       {{"t", "x"}, {"a", 2}},
                       {{"other", question}}});
  RepeatsRequest request = overlap();
  request.fields = {"t", "a"};
  request.against_fields = {"q"};
  for (const std::optional<double> threshold : {std::optional<double>(), {0.8}}) {
    request.near = threshold;
    EXPECT_EQ(drops(request), "1>test:1q 2>test:1q 4>3");
    EXPECT_EQ(totals_.textless, 3U);
    EXPECT_EQ(totals_.keyless, 1U);
  }
}

TEST_F(Near, SaysWhenItTakesJsonForPlainLines) {
  write_texts("test.jsonl", {sentence(10)});
  scratch_.write("in", "a\n");
  RepeatsRequest request{.paths = {"in"}, .against = {"test.jsonl"}, .overlap = 13, .against_fields = {"t"}};
  drops(request);
  EXPECT_THAT(notes_, ::testing::IsEmpty());
  request.against_fields.clear();
  drops(request);
  EXPECT_THAT(notes_, HasSubstr("test.jsonl: it is read as plain lines"));
}

TEST_F(Near, KeepsTheCopyOfARecordThatIsDroppedForOverlap) {
  const std::string page = sentence(300), question = sentence(13), other = sentence(12);
  write_texts("test", {question, other});
  write_texts("in", {page + question, page, page + "x", other.substr(0, other.size() - 3) + "0"});
  RepeatsRequest request = overlap();
  request.near = 0.6;
  EXPECT_EQ(drops(request), "1>test:1 3>2 4>test:2");
  EXPECT_EQ(totals_.overlapping, 1U);
  EXPECT_EQ(totals_.test_files.at(0).found, 2U);
}

TEST_F(Near, TakesEachFieldOfTheOtherDataByItself) {
  const std::string q = sentence(10), a = sentence(10), prompt = sentence(10);
  write_records("tests/1", {{{"q", "unused"}, {"a", 4}}, {{"q", q}, {"a", a}}});
  write_records("tests/2", {{{"prompt", prompt}}});
  write_texts("in", {a, "see " + q, prompt, "4"});
  RepeatsRequest request = overlap({"tests"});
  request.against_fields = {"q", "a", "prompt", "q"};
  EXPECT_EQ(drops(request), "1>tests/1:2a 2>tests/1:2q 3>tests/2:1prompt");
  EXPECT_THAT(totals_.test_files, ElementsAre(FieldsAre("tests/1", 2U, 1U, 1U), FieldsAre("tests/2", 1U, 1U, 0U)));
  EXPECT_THAT(notes_,
              HasSubstr("tests/1: 1 of its 2 rows cannot be compared against, since they have no text in the field a"));

  request.overlap.reset();
  EXPECT_EQ(drops(request), "1>tests/1:2a 3>tests/2:1prompt");
  scratch_.write("lines", "x\n" + prompt + "\n");
  request.paths = {"lines"};
  EXPECT_EQ(drops(request), "2>tests/2:1prompt");
}

TEST_F(Near, KeepsExactRepeatsByScoreOrDate) {
  scratch_.write("in", R"({"t":"a"}
{"t":"a","m":{"s":NaN},"d":"2024-01-01T23:00:00-05:00"}
{"t":"a","m":{"s":-Infinity},"d":"2024-01-02"}

{"t":"a","m":{"s":10},"d":null}
{"t":"a","m":{"s":10.0},"n":NaN}
{"t":"a","m":{"s":"9"}}
{"t":"b","m":{"s":null}}
{"t":"b"}
)");
  for (const std::optional<double> threshold : {std::optional<double>(), {0.8}}) {
    listed_.clear();
    EXPECT_EQ(drops({.paths = {}, .listed_places = 3, .near = threshold, .keep_highest = "m.s"}),
              "1>5 2>5 3>5 6>5 7>5 9>8");
    EXPECT_EQ(listed_, "6 times: in:5 in:1 in:2\n2 times: in:8 in:9\n");
    EXPECT_EQ(drops({.paths = {}, .near = threshold, .keep_lowest = "m.s"}), "1>3 2>3 5>3 6>3 7>3 9>8");
    EXPECT_EQ(drops({.paths = {}, .near = threshold, .keep_highest = "d"}), "1>2 3>2 5>2 6>2 7>2 9>8");
  }
}

TEST_F(Near, RefusesWhatItCannotDo) {
  write_records("in", {{{"t", "a"}, {"n", 1}, {"mixed", 1}, {"word", 1}},
                       {{"t", "b"}, {"n", 2}, {"mixed", "2024-01-01"}, {"word", "high"}}});
  write_records("test", {{{"q", "a"}, {"list", {"a"}}}});
  removed({.paths = {}, .saved_digests = "saved"});
  const auto refused = [&](RepeatsRequest request, const Names& fields = {"t"}) {
    request.paths = {"in"};
    request.records = true;
    request.fields = fields;
    return refusal(request);
  };
  for (const double threshold : {0.49, 1.01, std::nan("")})
    EXPECT_THAT(refused(near(threshold)), HasSubstr("from 0.5 to 1"));
  EXPECT_THAT(refused({.paths = {}, .near = 0.8, .shingle = 0}), HasSubstr("from 1 to 64 words"));
  EXPECT_THAT(refused({.paths = {}, .against = {"test"}, .overlap = 0}), HasSubstr("from 1 to 1000 words"));
  EXPECT_THAT(refused(near(0.8), {}), HasSubstr("name the one that has the text"));
  EXPECT_THAT(refused(near(0.8), {"n"}), HasSubstr("other values than strings"));
  EXPECT_THAT(refused({.paths = {}, .against = {"saved"}, .near = 0.8}), HasSubstr("saved digests have no words"));
  EXPECT_THAT(refused(overlap({"saved"})), HasSubstr("saved digests have no words"));
  EXPECT_THAT(refused(overlap({})), HasSubstr("needs other data"));
  EXPECT_THAT(refused(overlap()), HasSubstr("test: none of its records has the field t"));
  RepeatsRequest request = overlap();
  request.against_fields = {"list"};
  EXPECT_THAT(refused(request), HasSubstr("test: its records hold other values than strings"));
  request.against_fields = {"q", "typo"};
  EXPECT_THAT(refused(request), HasSubstr("in the field typo"));
  request.overlap.reset();
  EXPECT_THAT(refused(request, {"t", "n"}), HasSubstr("name exactly one"));
  EXPECT_THAT(refused({.paths = {}, .keep_highest = "n", .keep_lowest = "n"}), HasSubstr("not both"));
  EXPECT_THAT(refused({.paths = {}, .keep_highest = "typo"}), HasSubstr("no record has a value in the field typo"));
  EXPECT_THAT(refused({.paths = {}, .keep_highest = "mixed"}), HasSubstr("are numbers, and some are dates"));
  EXPECT_THAT(refused({.paths = {}, .bad_rows = BadRows::kDrop, .keep_lowest = "word"}),
              HasSubstr("in: line 2: the value"));
  EXPECT_THAT(refusal({.paths = {"in"}, .keep_highest = "n"}), HasSubstr("only records have a field"));

  scratch_.write("large", long_text(6000));
  EXPECT_THAT(refusal({.paths = {"in"}, .against = {"large"}, .memory = 64 << 20, .overlap = 13}),
              HasSubstr("does not fit"));
}

TEST_F(Near, LeavesOutAFileThatFailsAndWritesNothing) {
  const std::string text = sentence(100);
  Names many(1000, text);
  write_texts("in/1", many);
  scratch_.write("in/1", scratch_.read("in/1") + "oops\n");
  write_texts("in/2", {text + "a", text + "b"});
  const RepeatsRequest request{.paths = {"in"}, .records = true, .fields = {"t"}, .listed_places = 9, .near = 0.8};
  EXPECT_THAT(refusal(request), HasSubstr("in/1: line 1001: it is not JSON"));
  EXPECT_EQ(listed_, "2 times: in/2:1 in/2:2\n");
}

TEST_F(Near, NoticesAFileThatChangesBetweenItsReadings) {
  const std::string text = sentence(100);
  write_texts("in/1", {text, text});
  scratch_.write("in/2", "oops\n");
  after_failure_ = [&] { write_texts("in/1", {"short", "other"}); };
  EXPECT_THAT(refusal({.paths = {"in"}, .records = true, .fields = {"t"}, .near = 0.8}), HasSubstr("in/1: "));
}

}  // namespace
}  // namespace hopsum::test
