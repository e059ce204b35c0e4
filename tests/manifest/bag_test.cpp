#include "helpers/manifest_jobs.h"

namespace hopsum::test {
namespace {

using ::testing::AllOf;

// The tag manifest is left out unless a test asks for it, so that the other tag files can be edited.
class Bag : public ManifestJobTest {
 protected:
  std::string check_after(const std::string& change, const std::string& version = "1.0") {
    output_of("rm -rf bag outside");
    scratch_.write("outside/a", "one");
    scratch_.write("bag/data/a", "one");
    scratch_.write("bag/data/d/b c", "two");
    scratch_.write("bag/bagit.txt", "BagIt-Version: " + version + "\nTag-File-Character-Encoding: UTF-8\n");
    scratch_.write("bag/bag-info.txt", "Contact-Name: A\n  Payload-Oxum: in a long value\nPayload-Oxum: 6.2\n");
    output_of(R"sh(cd bag
      md5sum data/a data/d/* >manifest-md5.txt
      sha256sum data/d/* data/a >manifest-sha256.txt
      tag() { sha1sum bag*.txt manifest-* >tagmanifest-sha1.txt; }
      list() { for f in md5 sha256; do echo "$(printf one | ${f}sum | cut -d' ' -f1) $1" >>manifest-$f.txt; done; }
      rename() { rm data/a; printf one >"data/$1"; sed -i '/data.a$/d' manifest-*; list "data/$2"; }
      recode() { sed -i s/UTF-8/$1/ bagit.txt; for f in manifest-* bag-*; do iconv -f UTF-8 -t $1 $f >x; mv x $f; done; }
      )sh" + change);
    return "\n" + told_by(check_manifests, {{"bag"}});  // so that "\nchanged" is told from "unchanged"
  }

  void expect_valid(const std::string& change, const std::string& version = "1.0") {
    const std::string told = check_after(change, version);
    EXPECT_TRUE(totals_.ok) << change << "\n" << told;
    EXPECT_THAT(told, HasSubstr("unchanged: bag/data/d/b c\n")) << change;
  }
};

TEST_F(Bag, ChecksEachFileOnceAgainstAllItsDigests) {
  EXPECT_THAT(check_after("tag"), AllOf(HasSubstr("unchanged: bag/bagit.txt\n"), HasSubstr("unchanged: bag/data/a\n")));
  EXPECT_TRUE(totals_.ok);
  EXPECT_EQ(totals_.files, 6);
  for (const char* change :
       {"printf bad >data/a", "sed -i 's/^f97c/0000/' manifest-md5.txt", "sed -i 's/^7692/0000/' manifest-sha256.txt"})
    EXPECT_THAT(check_after(change), fails_and_tells("\nchanged: bag/data/a\n")) << change;
  EXPECT_THAT(check_after("tag; echo A: b >>bag-info.txt"), fails_and_tells("\nchanged: bag/bag-info.txt\n"));
  for (const char* name : {"sha3256", "sha3_256"}) {
    EXPECT_THAT(check_after(std::string("cp manifest-sha256.txt manifest-") + name + ".txt"), HasSubstr("failed"));
    EXPECT_EQ(totals_.count(Status::kChanged), 2);
  }
}

TEST_F(Bag, TakesEveryFormOfAValidBag) {
  for (const char* version : {"0.97", "1.0"}) {
    for (const char* change : {R"(sed -i 's/$/\r/' *.txt)",
                               R"(for f in *.txt; do tr '\n' '\r' <$f >x; mv x $f; done)",
                               "truncate -s -1 *.txt",
                               "sed -i G *.txt",
                               "sed -i 's/$/ /' *.txt",
                               R"(sed -i -E 's/^\w+/\U&/' manifest-*)",
                               R"(sed -i '1s/^/\xef\xbb\xbf/' manifest-* bag-*)",
                               "sed -i 's/  / */' manifest-*",
                               R"(sed -i 's,  ,\t./,' manifest-*)",
                               "rm bag-info.txt",
                               "mkdir data/empty tags; touch tags/unlisted; ln -s ../outside link",
                               "mv data/a kept; ln -s ../kept data/a",
                               "echo 'https://example.org/a 3 data/a' >fetch.txt",
                               R"(rename $'x\n\r%' x%0a%0D%25)",
                               "rename 100% 100%",
                               "rename %25 %25",
                               R"(rename $'%25\n' %25%0A)",
                               "rename a%20b a%20b",
                               "rename 'a ' 'a '",
                               R"(rename 'a\b' 'a\b')",
                               R"(rename $'e\xcc\x81' $'\xc3\xa9')",
                               R"(rename $'\xc3\xa9' $'e\xcc\x81')",
                               R"(rename $'\xc3\xa9' $'\xc3\xa9'; recode ISO-8859-1)",
                               "recode UTF-16",
                               "recode UTF-16BE"})
      expect_valid(change, version);
  }
  expect_valid("rename %25 %2525; cp data/%25 data/%2525; list data/%252525; rm bag-info.txt");
  expect_valid("rename % %; cp data/% data/%25; list data/%25; rm bag-info.txt", "0.97");
}

TEST_F(Bag, NamesWhatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"rm data/a bag-info.txt", "missing: bag/data/a: manifest-md5.txt lists it"},
      {"touch data/d/.extra; rm bag-info.txt", "new: bag/data/d/.extra"},
      {"mkfifo data/pipe", "new: bag/data/pipe"},
      {"rm data/a; mkfifo data/a", "unreadable: bag/data/a: it is a FIFO"},
      {"mv data/a data/A", "missing: bag/data/a"},
      {"list data/d", "missing: bag/data/d"},
      {"tag; rm manifest-md5.txt", "missing: bag/manifest-md5.txt"},
      {"rm manifest-*", "it has no manifest-ALGORITHM.txt"},
      {"rm bagit.txt", "it has no bagit.txt"},
      {"rm -r data", "it has no folder named data"},
      {"cp manifest-md5.txt manifest-blake3.txt", "no function named blake3"},
      {"tag; mv tagmanifest-{sha1,ripemd160}.txt", "no function named ripemd160"},
      {"sed -i s/6.2/7.2/ bag-info.txt", "Payload-Oxum is 7.2, but the bytes and files in data/ are 6.2"},
      {"echo payload-oxum: 6.3 >bag-info.txt", "Payload-Oxum is 6.3"},
      {"sed -i s/6.2/6/ bag-info.txt", "line 3: Payload-Oxum must be BYTES.FILES"},
      {"echo junk >>bag-info.txt", "line 4: it is not LABEL: VALUE"},
      {R"(sed -i 's/$/\r/' manifest-md5.txt; echo junk >>manifest-md5.txt)", "line 3: it is not HEX NAME"},
      {"sed -i 1s/..// manifest-md5.txt", "its digest has 15 bytes, and one of md5 has 16"},
      {"md5sum bagit.txt >>manifest-md5.txt", "does not start with data/"},
      {"tag; sha1sum data/a >>tagmanifest-sha1.txt", "must not list a file in data/"},
      {"rm data/a; echo 'https://example.org/a - data/a' >fetch.txt", "fetch.txt says where to get it"},
      {"echo 'https://example.org/z - data/z' >fetch.txt", "fetch.txt: line 1: no manifest lists its file"},
      {"echo 'a - data/a' >fetch.txt", "it is not URL LENGTH NAME"},
      {R"(sed -i '1s/^/\xef\xbb\xbf/' bagit.txt)", "byte order mark"},
      {"sed -i 2d bagit.txt", "it must be two lines"},
      {"sed -i '1s/: .*/: 2.0/' bagit.txt", "its version is \"2.0\""},
      {"sed -i s/UTF-8/Klingon/ bagit.txt", "\"Klingon\", which this system does not know"},
      {"sed -i s,UTF-8,UTF-8//IGNORE, bagit.txt", "does not know"},
      {"recode UTF-16; truncate -s -1 manifest-md5.txt", "it is not in UTF-16"},
      {R"(rename $'\xe9' $'\xe9')", "is not in UTF-8"},
      {"truncate -s 5M manifest-md5.txt", "over the limit"},
      // One file must not stand in for two.
      {R"(rename $'\xc3\xa9' $'\xc3\xa9'; list $'data/e\xcc\x81')", "a second time"},
      {R"(rename $'\xc3\xa9' $'\xc3\xa9'; cp data/{$'\xc3\xa9',$'e\xcc\x81'})", "new: bag/data/e\xCC\x81"},
      {"list 'data/a '", "a second time"},
      {"rename % %25; list data/%", "a second time"}};
  for (const char* version : {"0.97", "1.0"}) {
    for (const auto& [change, words] : cases)
      EXPECT_THAT(check_after(change, version), fails_and_tells(words)) << change;
  }
}

TEST_F(Bag, HoldsOnlyVersionOneToItsNewRules) {
  const std::pair<const char*, const char*> cases[] = {
      {"sed -i 1d manifest-md5.txt", "bag/data/a: manifest-md5.txt must list it"},
      {"list data/a", "it lists data/a a second time"},
      {"tag; sed -i /md5/d tagmanifest-sha1.txt", "bag/manifest-md5.txt: tagmanifest-sha1.txt must list it"},
      {"tag; md5sum manifest-* tagmanifest-sha1.txt >tagmanifest-md5.txt", "it lists a tag manifest"},
      {"echo Payload-Oxum: 6.2 >>bag-info.txt", "Payload-Oxum a second time"},
      {"sed -i 's/:/ :/' bagit.txt", "none around the label"}};
  for (const auto& [change, words] : cases) {
    EXPECT_THAT(check_after(change), fails_and_tells(words));
    expect_valid(change, "0.97");
  }
  for (const char* change :
       {"sed -i 1d manifest-md5.txt; printf bad >data/a", "list data/a; sed -i '$s/^f97c/0000/' manifest-md5.txt"})
    EXPECT_THAT(check_after(change, "0.97"), fails_and_tells("\nchanged: bag/data/a\n"));
  EXPECT_THAT(check_after("echo Payload-Oxum: 6.3 >package-info.txt", "0.95"), fails_and_tells("Payload-Oxum is 6.3"));
}

TEST_F(Bag, ReadsNothingOutsideItself) {
  const std::pair<const char*, const char*> cases[] = {
      {"list data/../../outside/a", "could lead out of the bag"},
      {"list $PWD/../outside/a", "could lead out of the bag"},
      {"tag; sha1sum ../outside/a >>tagmanifest-sha1.txt", "could lead out of the bag"},
      {"echo 'https://example.org/a - data/../../a' >fetch.txt", "could lead out of the bag"},
      {"ln -sf ../../outside/a data/a", "bag/data/a: it is a link that leads out of the bag"},
      {"ln -s ../outside/a hop; ln -sf ../hop data/a", "it is a link that leads out of the bag"},
      {"ln -s ../../outside data/l; list data/l/a", "missing: bag/data/l/a"},
      {"ln -s ../outside l; tag; sha1sum l/a >>tagmanifest-sha1.txt", "missing: bag/l/a"},
      {"mv data ../outside; ln -s ../outside/data .", "it has no folder named data"},
      {"mv manifest-md5.txt ../outside; ln -s ../outside/manifest-md5.txt .", "leads out of the bag"},
      {"ln -sf a data/a", "the link cannot be followed"}};
  for (const auto& [change, words] : cases) EXPECT_THAT(check_after(change), fails_and_tells(words)) << change;
}

// Characters and line ends fall across the reads of a long file.
TEST_F(Bag, ReadsLongTagFiles) {
  for (const std::string encoding : {"UTF-8", "UTF-16", "GB18030"}) {
    const std::string told = check_after(
        R"(printf 'A: \xf0\x9f\x8e\x92\r\n%.0s' {1..70000} >>bag-info.txt; echo junk >>bag-info.txt; recode )" +
        encoding);
    EXPECT_THAT(told, HasSubstr("bag-info.txt: line 70004: it is not LABEL: VALUE")) << encoding;
    EXPECT_EQ(totals_.count(Status::kMalformed), 1);
  }
}

}  // namespace
}  // namespace hopsum::test
