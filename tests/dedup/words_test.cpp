#include "dedup/near/words.h"

#include "core/kernel.h"
#include "dedup/decide/sketcher.h"
#include "dedup/near_reference.h"
#include "helpers/support.h"

namespace hopsum::test {
namespace {

using dedup::Score;

std::string words_of(std::string_view text, const CpuKernel& kernel = best_cpu_kernel()) {
  dedup::Words words(kernel);
  words.read(text);
  std::string spelled;
  std::vector<uint32_t> offsets;
  words.spell(spelled, offsets);
  return spelled;
}

TEST(Words, FollowTheRule) {
  EXPECT_EQ(words_of("Don't STOP_me, well-known co.uk!"), "don t stop me well known co uk ");
  EXPECT_EQ(words_of("2+2 2*2 a*b -3 4- a/b 1/2 5% a<=b $9 ~x|y ^"),
            "2 + 2 2 * 2 a b - 3 4 - a b 1 / 2 5 % a < = b $ 9 ~ x | y ");
  EXPECT_EQ(words_of("3×4€ x² ٣-٤ ๑/a “q” —"), "3 × 4 € x² ٣ - ٤ ๑ / a q ");
  EXPECT_EQ(words_of("Cafe\u0301 CAFÉ Straße ΟΔΌΣ =\u0338"), "café café strasse οδόσ ≠ ");
  EXPECT_EQ(words_of("東京タワーabc。ไทย 한국어 \u1112\u1161\u11AB"), "東 京 タ ワ ー abc ไ ท ย 한국어 한 ");
  EXPECT_EQ(words_of(""), "");
}

TEST(Words, PassOverInvisibleCharacters) {
  EXPECT_EQ(words_of("\uFEFFfri\u00ADends wo\u2060rd ٣\u200F-a 葛\U000E0100 Ap\u200Bril"),
            "friends word ٣ - a 葛 april ");
  EXPECT_EQ(words_of("❤\uFE0F ✔\uFE0FWhat 1\uFE0F\u20E3Why #\uFE0F\u20E3"), "what 1 why ");
}

TEST(Words, KeepBytesThatAreNotUtf8Apart) {
  EXPECT_NE(words_of("caf\xE9 noir"), words_of("caf\xE8 noir"));
  for (const char* stray : {"\xFF", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xF8\x90\x80\x80", "\xE4\xB8"})
    EXPECT_EQ(std::ranges::count(words_of(std::string("-a") + stray), ' '), 1) << stray;
}

TEST(Words, OrderALongRunOfMarks) {
  std::string mixed = "q", below, above;
  for (int count = 0; count < 100'000; ++count) {
    mixed += "\u0305\u0316";
    below += "\u0316";
    above += "\u0305";
  }
  EXPECT_TRUE(words_of(mixed) == "q" + below + above + " ");
}

// Runs of ASCII of every length put each kind of character on each side of a vector's edge.
TEST(Words, AgreeWithTheReferenceOnEveryInstructionSet) {
  const std::vector<std::string> others = {
      "É",      "e",      "\u0301", "\u0323", "\u0338", "ß",  "İ",      "ǅ",      "ﬃ",      "Ω",      "\u212B",
      "ᾈ",      "\u0345", "\u1112", "\u1161", "\u11AB", "하", "か",     "\u3099", "漢",     "ก",      "\u0E48",
      "\u0E38", "๓",      "ក",      "٣",      "½",      "€",  "∑",      "’",      "\u00A0", "\u2028", "😀",
      "𝒜",      "\u0958", "\u09C7", "\u09BE", "Я",      "-",  "\u00AD", "\u200D", "\uFE0F"};
  const std::string_view common = "aZ09 -*/%+=.";
  reference::Writer writer(1);
  for (int round = 0; round < 1500; ++round) {
    std::string text;
    for (size_t part = writer.below(8); part > 0; --part) {
      for (size_t count = writer.below(2) * writer.below(150); count > 0; --count)
        text += writer.below(3) == 0 ? static_cast<char>(writer.below(128)) : common[writer.below(common.size())];
      text.append(writer.below(8) == 0 ? writer.below(70) : 0, 'W');
      for (size_t count = writer.below(6); count > 0; --count) text += others[writer.below(others.size())];
    }
    std::string expected;
    for (const reference::Word& word : reference::words(text)) expected.append(word.letters).append(" ");
    std::set<Bytes> sketches;
    for (const CpuKernel* kernel : cpu_kernels()) {
      ASSERT_EQ(words_of(text, *kernel), expected) << kernel->name << ": " << text;
      Bytes sketch;
      dedup::Sketcher({.near = 0.8}, nullptr, *kernel).append(text, {}, sketch);
      sketches.insert(sketch);
    }
    ASSERT_EQ(sketches.size(), 1U) << text;
    ASSERT_EQ(dedup::Words().without_case_and_spacing(text), reference::without_case_and_spacing(text));
  }
}

TEST(Bands, ReachTheRecallAtEveryThreshold) {
  for (int thousandths = 500; thousandths <= 1000; ++thousandths) {
    const double threshold = thousandths / 1000.0;
    const auto [count, rows] = dedup::Bands::for_threshold(threshold);
    EXPECT_GE(1 - std::pow(1 - std::pow(threshold, rows), count), 0.95) << threshold;
    EXPECT_GE(rows, 3U) << threshold;
    EXPECT_LE(count * rows, dedup::MinHash::kMaxHashes);
  }
}

TEST(Scores, AreOrderedExactly) {
  const auto rank = [](const char* text) {
    return dedup::Rank::of(Score::of_text(text), dedup::MatchRules::Keep::kLowest);
  };
  const std::vector<std::vector<const char*>> rising = {
      {"-Infinity", "-2", "0.5", "9", "10", "9007199254740992", "9007199254740993", "18446744073709551615", "1e400",
       "NaN"},
      {"1969-12-31", "2024-02", "2024-02-29", "2024-02-29T12:00+02:00", "2024-02-29 11:00:00 UTC",
       "2024-02-29T11:00:00.000000001Z", "2024-02-29T06:30:00-0500", ""}};
  for (const auto& texts : rising) {
    for (size_t at = 1; at < texts.size(); ++at) EXPECT_TRUE(rank(texts[at - 1]) < rank(texts[at])) << texts[at];
  }
  EXPECT_TRUE(rank("3") == rank("3.0"));
  for (const char* text : {"high", "2023-02-29", "2024-1-5", "17/05/2024", "2024-05-17T25:00", "2024-05-17 noon"})
    EXPECT_THROW(Score::of_text(text), Error) << text;
}

}  // namespace
}  // namespace hopsum::test
