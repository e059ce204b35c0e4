#include "support/text.h"

#include "helpers/support.h"
#include "support/ascii.h"

namespace hopsum::test {
namespace {

using testing::ElementsAre;

TEST(Ascii, TrimsEachEnd) {
  EXPECT_EQ(trim_start(" \t\r\na b "), "a b ");
  EXPECT_EQ(trim_end(" a b\v\f\n"), " a b");
  EXPECT_EQ(trim(" \n"), "");
  EXPECT_EQ(trim(""), "");
}

TEST(Ascii, SplitsIntoWordsThatAreNotEmpty) {
  EXPECT_THAT(split_words("\t1 \t22 333", " \t"), ElementsAre("1", "22", "333"));
  EXPECT_THAT(split_words("//", "/"), ElementsAre());
}

TEST(Ascii, LowersOnlyAsciiLetters) { EXPECT_EQ(to_lower("@AZ[ \xC3\x84"), "@az[ \xC3\x84"); }

TEST(Ascii, ReplacesInOnePass) {
  EXPECT_EQ(replace_all("%#a", {{"%", "%25"}, {"#", "%23"}}), "%25%23a");
  EXPECT_EQ(replace_all(R"(\\n\n\x\)", {{R"(\\)", R"(\)"}, {R"(\n)", "\n"}}), "\\n\n\\x\\");
}

TEST(Ascii, ReadsOnlyWholeNumbersThatFit) {
  EXPECT_EQ(parse_unsigned(" +010 "), 10U);
  EXPECT_EQ(parse_unsigned("0X1f", 16), 31U);
  EXPECT_EQ(parse_unsigned("18446744073709551615"), UINT64_MAX);
  for (const char* wrong : {"", "+", "-1", "1 2", "0x1", "1f", "18446744073709551616"})
    EXPECT_EQ(parse_unsigned(wrong), std::nullopt) << wrong;
}

TEST(Text, GoesToHexAndBack) {
  EXPECT_EQ(to_hex(Bytes{0x00, 0x9A, 0xFF}), "009aff");
  EXPECT_EQ(hopsum::from_hex("009aFF"), (Bytes{0x00, 0x9A, 0xFF}));
  for (const char* wrong : {"0", "0g", "g0", "-1", "+1", " 1", "0x"})
    EXPECT_EQ(hopsum::from_hex(wrong), std::nullopt) << wrong;
}

// The first four are from RFC 4648, section 10.
TEST(Text, GoesToBase64) {
  EXPECT_EQ(to_base64(""), "");
  EXPECT_EQ(to_base64("foob"), "Zm9vYg==");
  EXPECT_EQ(to_base64("fooba"), "Zm9vYmE=");
  EXPECT_EQ(to_base64("foobar"), "Zm9vYmFy");
  EXPECT_EQ(to_base64("\xFB\xFF\xFE"), "+//+");
}

TEST(Text, IsCalledUtf16OnlyWithAZeroInEveryOtherByte) {
  for (const char* wide : {"a\0b\0", "\0a\0b", "\xFF\xFEzz"})
    EXPECT_THAT([&] { without_byte_order_mark({wide, 4}); }, fails_with("UTF-16"));
  for (const char* other : {"\0\0\0\0", "\0\0\0a", "a\0\0\0", "\0a\0\0"})
    EXPECT_EQ(without_byte_order_mark({other, 4}).size(), 4U);
}

TEST(Text, IsUtf8OnlyIfEverySequenceIs) {
  EXPECT_TRUE(is_utf8(std::string_view("a\0\xC3\xA9\xF4\x8F\xBF\xBF", 8)));
  for (const char* wrong : {"a\xC3", "\x80", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80"})
    EXPECT_FALSE(is_utf8(wrong)) << printable(wrong);
}

}  // namespace
}  // namespace hopsum::test
