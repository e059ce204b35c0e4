// The lists that data comes with, written by the real tools where we can run them.
#include "helpers/manifest_jobs.h"

namespace hopsum::test {
namespace {

constexpr const char* kBothPass = "unchanged: a\nunchanged: b\n";

class ForeignList : public ManifestJobTest {
 protected:
  ForeignList() {
    scratch_.write("a", "one");
    scratch_.write("b", "two");
  }

  // Checks what the command prints.
  std::string check(const std::string& command, CheckRequest request = {}, const std::string& name = "list") {
    request.manifests = {name};
    scratch_.write(name, output_of(command));
    return told_by(check_manifests, request);
  }

  std::string functions() const {
    std::string names;
    for (const Algorithm& algorithm : totals_.functions) names.append(algorithm.name) += ' ';
    return names;
  }

  static std::string signed_list(const std::string& command) {
    return "echo '-----BEGIN PGP SIGNED MESSAGE-----'; echo 'Hash: SHA256'; echo; " + command +
           "; printf -- '-----BEGIN PGP SIGNATURE-----\\n\\niQIzBAEBCAAd\\n-----END PGP SIGNATURE-----\\n'";
  }
};

TEST_F(ForeignList, NeedsNoWordOfItsFunction) {
  const std::pair<const char*, const char*> cases[] = {
      {"md5sum", "md5"},
      {"sha1sum -b", "sha1"},
      {"sha256sum", "sha256"},
      {"sha512sum", "sha512"},
      {"sha256sum --tag", "sha256"},
      {"openssl dgst -md5", "md5"},
      {"padded() { md5sum --tag \"$@\" | sed 's/ /   /'; }; padded", "md5"},
      {"openssl dgst -sha256", "sha256"},
      {"openssl dgst -sha512 -r", "sha512"},
      {"openssl dgst -sha3-256", "sha3-256"},
      {"openssl dgst -sha3-256 -r", "sha3-256"},
  };
  for (const auto& [tool, name] : cases) {
    scratch_.write("a", "one");
    EXPECT_EQ(check(tool + std::string(" a b")), kBothPass) << tool;
    EXPECT_EQ(functions(), name + std::string(" "));
    EXPECT_EQ(totals_.weakly_proved, find_algorithm(name)->has_collisions ? 2 : 0);
    scratch_.write("a", "bad");
    EXPECT_EQ(told_by(check_manifests, {{"list"}}), "changed: a\nunchanged: b\nfailed") << tool;
  }
}

TEST_F(ForeignList, HasOneFunctionWhateverItsNameSays) {
  scratch_.write("large", random_bytes(5 * kMiB));
  for (const char* name : {"SHA256SUMS", "x.sha3-256", "x.md5"}) {
    EXPECT_EQ(check("openssl dgst -sha3-256 -r large", {}, name), "unchanged: large\n");
    check("sha256sum a; openssl dgst -sha3-256 -r b", {}, name);
    EXPECT_EQ(totals_.count(Status::kChanged), 1);
  }
  EXPECT_THAT(check("sha256sum a; md5sum b"), fails_and_tells("line 2: its digest has 16 bytes"));
  for (const std::string first : {"echo 2024 release", "sha224sum a"})
    EXPECT_THAT(check(first + "; sha256sum a b"), fails_and_tells(kBothPass));
  EXPECT_THAT(check("b2sum a b"), fails_and_tells("such as BLAKE2b"));
  EXPECT_THAT(check("b2sum -l 256 a b"), fails_and_tells("such as BLAKE3"));
  EXPECT_THAT(check("b2sum --tag a"), fails_and_tells("tagged BLAKE2b"));
  EXPECT_THAT(check("sha224sum a"), fails_and_tells("SHA-224"));
}

TEST_F(ForeignList, IsSettledByItsLastFileIfNeedBe) {
  output_of("for name in {1..1500}; do echo $name >f$name; done; sha256sum f* a >list; truncate -s 0 f*");
  told_by(check_manifests, {{"list"}});
  EXPECT_EQ(totals_.count(Status::kChanged), 1500);
  EXPECT_EQ(totals_.count(Status::kUnchanged), 1);
}

TEST_F(ForeignList, CannotChooseAWeakerFunctionThanWasAskedFor) {
  for (const FunctionChoice& asked :
       {FunctionChoice{.algorithm = kSha256}, FunctionChoice{.algorithm = kKt128}, FunctionChoice{.length = 16},
        FunctionChoice{.customization = Bytes{1}}, FunctionChoice{.key = make_key(bytes_of("key"))},
        FunctionChoice{.algorithm = kTurboShake128, .domain = 1}}) {
    for (const char* command : {"md5sum a", "md5sum --tag a", "sha1sum --tag a"}) {
      EXPECT_THAT(check(command, {.function = asked}), ::testing::EndsWith("failed")) << command;
      EXPECT_EQ(totals_.count(Status::kUnchanged), 0);
    }
  }
}

TEST_F(ForeignList, PassesAFileOnlyIfAllItsDigestsMatch) {
  for (const std::string order : {"cat", "sort -k2"}) {
    EXPECT_EQ(check("(md5sum --tag a b; sha256sum --tag a b) | " + order), kBothPass);
    EXPECT_EQ(totals_.bytes, 6);
    EXPECT_EQ(totals_.weakly_proved, 0);
    EXPECT_EQ(check("(md5sum --tag a b; sha256sum --tag b | sed 's/(b)/(a)/') | " + order),
              "changed: a\nunchanged: b\nfailed");
    EXPECT_EQ(totals_.weakly_proved, 1);
  }
  EXPECT_EQ(check("md5sum --tag a; md5sum --tag b | sed 's/(b)/(a)/'"), "changed: a\nfailed");
}

TEST_F(ForeignList, WithAFunctionThatWeLackPassesOnlyIfAnotherWasAskedFor) {
  const std::string list = "b2sum --tag a; sha256sum --tag a b";
  EXPECT_THAT(
      check(list),
      fails_and_tells(std::string("line 1: it is tagged BLAKE2b, which hopsum does not compute\n") + kBothPass));
  EXPECT_THAT(check(list, {.function = {kSha256}}), ::testing::EndsWith(kBothPass));
  EXPECT_THAT(check("b2sum --tag a; sha256sum --tag b", {.function = {kSha256}}), fails_and_tells("BLAKE2b"));
}

TEST_F(ForeignList, IsComparedByEveryFunctionThatBothHave) {
  output_of("(md5sum --tag a b; sha256sum --tag a b) >old; sed '1s/= ../= 00/' old >new; sha256sum a b >plain");
  EXPECT_EQ(told_by(compare_copies, {"old", "new"}), "changed: a\nfailed");
  EXPECT_EQ(told_by(compare_copies, {"plain", "new"}), "");
}

TEST_F(ForeignList, IsReadOnlyWhereItIsSigned) {
  const std::string note = "note: list: its PGP signature was not checked\n";
  const std::string list = signed_list("echo '# a: 3 bytes'; sha256sum --tag a; printf -- '- '; sha256sum --tag b");
  EXPECT_EQ(check(list), note + kBothPass);
  EXPECT_EQ(check("(" + list + ") | sed 's/$/\\r/; 1s/^/\\xef\\xbb\\xbf/'"), note + kBothPass);
  EXPECT_EQ(check("md5sum b; " + signed_list("md5sum a") + "; md5sum b"),
            note + "note: list: it has digests outside its signed part, which are not checked\nunchanged: a\n");
  EXPECT_THAT(check("(" + list + ") | sed -n 1,5p"), fails_and_tells("cut short"));
  EXPECT_THAT(check(list + "; " + list), fails_and_tells("second signed message"));
}

TEST_F(ForeignList, MayHoldOnlyTheDigestOfTheFileBesideIt) {
  scratch_.write("d/x.iso", "disk");
  for (const std::string filter : {"cat", "sed 's/^/# x\\nsha256:/'", "sed 's/$/  -/'", "sed 's/^/SHA2-256(stdin)= /'",
                                   "tr a-f A-F", "tr -d '\\n'", "sed 's/$/\\r/; s/^/\\xef\\xbb\\xbf/'"})
    EXPECT_EQ(check("sha256sum d/x.iso | cut -c-64 | " + filter, {}, "d/x.iso.sha256"), "unchanged: d/x.iso\n");
  EXPECT_THAT(check("md5sum a | cut -c-32", {}, "d/x.iso.md5.txt"), fails_and_tells("changed: d/x.iso"));
  EXPECT_THAT(check("md5sum a | cut -c-32", {}, "gone.md5"), fails_and_tells("missing: gone"));
}

TEST_F(ForeignList, OfHashdeepIsCheckedAndAudited) {
  if (run("command -v hashdeep").status != 0) GTEST_SKIP() << "hashdeep is not installed";
  output_of("mkdir d; cp a d/x,y; cp b d/b");
  EXPECT_EQ(check("hashdeep -j0 -l a b"), kBothPass);
  EXPECT_EQ(functions(), "md5 sha256 ");
  EXPECT_EQ(check("hashdeep -j0 -l a b | sed 's/$/\\r/'"), kBothPass);
  EXPECT_EQ(check("hashdeep -j0 -l a b | sed '/,a$/s/^3/4/'"), "changed: a\nunchanged: b\nfailed");
  EXPECT_THAT(check("hashdeep -c md5,tiger -l a"), HasSubstr("tiger digests are not checked"));
  EXPECT_THAT(check("hashdeep -c tiger -l a"), fails_and_tells("no digest of a function"));

  output_of("hashdeep -r -l d >list");
  EXPECT_EQ(told_by(audit_folder, {"list", "d"}), "");
  output_of("mv d/b d/c; echo >>d/x,y");
  EXPECT_EQ(told_by(audit_folder, {"list", "d"}), "changed: x,y\nmoved: b -> c\nfailed");
}

TEST_F(ForeignList, IsAuditedComparedUpdatedAndConverted) {
  output_of("mkdir d; mv a b d; sha256sum d/* >old");
  EXPECT_EQ(told_by(audit_folder, {"old", "d"}), "");
  told_by(check_manifests, {.manifests = {"old"}, .converted = {{"converted"}}});
  EXPECT_EQ(scratch_.read("converted"), digests_under("d"));

  output_of("cp old new; echo >d/c");
  told_by(update_manifest, {.paths = {"d"}, .manifest = {"new"}, .function = {.algorithm = kSha256}});
  EXPECT_EQ(scratch_.read("new"), output_of("sha256sum d/*"));
  EXPECT_THAT(told_by(compare_copies, {"old", "new"}), fails_and_tells("c\n"));
  EXPECT_EQ(totals_.count(Status::kUnchanged), 2);
  output_of("md5sum d/* >weak");
  told_by(compare_copies, {"weak", "new"});
  EXPECT_FALSE(totals_.ok);
  EXPECT_EQ(totals_.count(Status::kUnchanged), 0);
}

TEST_F(ForeignList, IsNoPlainFolder) { EXPECT_THAT(told_by(check_manifests, {{"."}}), fails_and_tells("BagIt")); }

}  // namespace
}  // namespace hopsum::test
