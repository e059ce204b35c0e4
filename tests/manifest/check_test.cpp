#include "helpers/manifest_jobs.h"
#include "hopsum/hopmac.h"

namespace hopsum::test {
namespace {

class CheckJob : public ManifestJobTest {
 protected:
  CheckJob() {
    scratch_.write("a", "one");
    scratch_.write("b", "two");
  }

  std::string check(const std::string& list, CheckRequest request = {}) {
    request.manifests = {"list"};
    scratch_.write("list", list);
    return told_by(check_manifests, request);
  }

  const std::string a_ = line_of("one", "a"), b_ = line_of("two", "b");
};

TEST_F(CheckJob, CarriesAnyNameThereAndBack) {
  for (const char* name :
       {"d/new\nline", "d/back\\slash", "d/return\r", "d/\xFF\xFE", "d/ space ", "d/\033[31m", "d/(a) = b"})
    scratch_.write(name, name);
  for (const LineFormat& format :
       {LineFormat(), {LineFormat::Form::kTagged}, {.marks_binary = true}, {.zero_terminated = true}}) {
    EXPECT_EQ(told_by(hash_files, {{"d"}, true, {{"m", true}}, format}), "");
    told_by(check_manifests, {.manifests = {"m"}, .zero_terminated = format.zero_terminated});
    EXPECT_TRUE(totals_.ok);
    EXPECT_EQ(totals_.count(Status::kUnchanged), 7);
  }
  EXPECT_THAT(digests_under("d"), HasSubstr("\\" + line_of("d/new\nline", "d/new\\nline")));
}

TEST_F(CheckJob, ReadsListsAsPeopleSaveThem) {
  scratch_.write("clean", a_ + b_);
  for (const std::string filter :
       {"cat", "sed 's/$/\\r/'", "sed '1s/^/\\xef\\xbb\\xbf/'", "sed -E 's/^\\w+/\\U&/'", "sed 's/$/ \t/'",
        "sed 's/  / */'", "sed 's/  / /'", "sed '1i # comment\\n'", "head -c -1"}) {
    const std::string list = output_of(filter + " clean");
    scratch_.write("a", "one");
    EXPECT_EQ(check(list), "unchanged: a\nunchanged: b\n") << filter;
    scratch_.write("a", "bad");
    EXPECT_EQ(check(list), "changed: a\nunchanged: b\nfailed") << filter;
  }
  EXPECT_EQ(check("M14 (b) = " + digest_of("two", {kM14}) + "\n" + line_of("two", "b", {kKt128, 100})),
            "unchanged: b\nunchanged: b\n");
  EXPECT_THAT(check(std::string("\xFF\xFE"
                                "a\0b\0",
                                6)),
              fails_and_tells("UTF-16"));
}

TEST_F(CheckJob, NeverPassesByAccident) {
  const CheckRequest keyed{.function = {.key = make_key(bytes_of("secret"))}};
  const std::string with_key = "HopMAC-KT128 (a) = " + hex(hopmac(bytes_of("secret"), bytes_of("one"), {}));
  const std::tuple<std::string, CheckRequest, const char*> cases[] = {
      {"", {}, "no file was verified"},
      {"# nothing\n", {}, "no file was verified"},
      {a_ + "junk\n", {}, "malformed: list: list: line 2: it is neither"},
      {a_ + line_of("", "gone"), {}, "missing: gone"},
      {a_ + line_of("", "."), {.ignores_missing = true}, "unreadable: ."},
      {line_of("one", "a", {kKt128, 31}), {}, "31 bytes where 32 are expected of KT128 [length]"},
      {"KT256 (a) = " + digest_of("one", {kKt256, 32}), {}, "64 are expected"},
      {line_of("one", "gone"), {.ignores_missing = true}, "no file was verified"},
      {line_of("one", "model#weight"), {}, "[tensors]"},
      {digest_of("one") + "\n", {}, "[expect]"},
      {"KT128 (a) = " + digest_of("one"), keyed, "changed: a"},
      {"TurboSHAKE128 (a) = " + digest_of("one", {kTurboShake128}), keyed, "changed: a"},
      {with_key, {}, "[key]"},
      {output_of("seq 1001 1200"), {}, "not a list"}};
  for (const auto& [list, request, words] : cases) EXPECT_THAT(check(list, request), fails_and_tells(words)) << list;
  EXPECT_THAT(told_by(check_manifests, {{"/dev/zero"}}), fails_and_tells("over the limit"));
  scratch_.write("good", a_);
  EXPECT_THAT(told_by(check_manifests, {{"good", "/dev/null"}}), fails_and_tells("/dev/null: no file was verified"));
  EXPECT_THAT(told_by(check_manifests, {}), fails_and_tells("no manifest"));

  EXPECT_EQ(check(line_of("one", "a", {kKt128, 16}), {.function = {.length = 16}}), "unchanged: a\n");
  EXPECT_EQ(check(with_key, keyed), "unchanged: a\n");
  EXPECT_EQ(check(a_ + line_of("", "gone"), {.ignores_missing = true}), "unchanged: a\n");
  EXPECT_EQ(told_by(hash_files, {.paths = {"a"}, .expected = hash(bytes_of("one"))}), "unchanged: a\n");
  EXPECT_THAT(told_by(hash_files, {.paths = {"a"}, .expected = hash(bytes_of("two"))}), fails_and_tells("changed: a"));
}

TEST_F(CheckJob, NeverTakesAnotherSpellingForAMissingFile) {
  const std::string name = "caf\xC3\xA9/\xC3\xBC";
  std::string list;
  for (const std::string listed : {"cafe\xCC\x81/u\xCC\x88", "caf\xC3\xA9\\\xC3\xBC", ".\\cafe\xCC\x81\\\xC3\xBC "}) {
    list = a_ + b_ + line_of("sound", listed);
    scratch_.write(name, "sound");
    EXPECT_THAT(check(list), Not(HasSubstr("failed")));
    EXPECT_EQ(told_by(audit_folder, {"list", "."}), "");
    scratch_.write(name, "rotten");
    EXPECT_THAT(check(list, {.ignores_missing = true}), fails_and_tells(name + "\n"));
  }
  scratch_.write("cafe\xCC\x81/u\xCC\x88", "twin");
  EXPECT_THAT(check(list, {.ignores_missing = true}), fails_and_tells("several have it"));
}

TEST_F(CheckJob, NeverLetsOneFileStandForTwoNames) {
  EXPECT_THAT(check(line_of("one", "a ") + a_), fails_and_tells("missing: a :"));
  EXPECT_THAT(check(line_of("one", "a ") + line_of("one", ".\\a") + line_of("one", "a  ")),
              fails_and_tells("missing: a  :"));
  EXPECT_EQ(check(line_of("one", "a ") + line_of("one", "a ")), "unchanged: a\nunchanged: a\n");
  EXPECT_THAT(told_by(hash_files, {.recursive = true, .manifest = {{"list", true}}}),
              fails_and_tells("nothing to hash"));
}

TEST_F(CheckJob, EndsWhenItsSessionIsCancelled) {
  std::jthread canceller([&] {
    eventually([&] { return session_.progress().value_or(Progress()).done_bytes > 0; });
    session_.cancel();
  });
  EXPECT_EQ(check(line_of("", "/dev/zero") + a_), "error: cancelled\nfailed");
  EXPECT_EQ(told_by(hash_files, {{"."}, true, {{"m"}}}), "error: cancelled\nfailed");
  EXPECT_EQ(output_of("ls"), "a\nb\nlist\n");
}

}  // namespace
}  // namespace hopsum::test
