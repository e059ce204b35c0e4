#include <unistd.h>

#include "helpers/process.h"

namespace hopsum::test {
namespace {

class Check : public ProgramTest {
 protected:
  Check() {
    scratch_.write("a", "one");
    scratch_.write("b", "two");
  }
};

TEST_F(Check, CarriesAnyNameThereAndBack) {
  for (const char* name :
       {"d/new\nline", "d/back\\slash", "d/return\r", "d/\xFF\xFE", "d/ space ", "d/\033[31m", "d/(a) = b"})
    scratch_.write(name, name);
  for (const std::string form : {"", "--tag", "-b"})
    EXPECT_EQ(output_of("hopsum -r d " + form + " | hopsum -c | grep -ac ': OK$'"), "7\n");
  EXPECT_EQ(output_of("hopsum -rz d | hopsum -cz --quiet"), "");
  EXPECT_THAT(output_of("hopsum -r d"), HasSubstr("\\" + digest_of("d/new\nline") + "  d/new\\nline\n"));
  EXPECT_THAT(output_of("hopsum -r d --json"), HasSubstr(R"("name_base64":"ZC///g==")"));
  EXPECT_EQ(run("hopsum $'\\e[2J'").err, "hopsum: \\x1b[2J: No such file or directory\n");
}

TEST_F(Check, ReadsListsAsPeopleSaveThem) {
  for (const char* filter :
       {"cat", "sed 's/$/\\r/'", "sed '1s/^/\\xef\\xbb\\xbf/'", "sed -E 's/^\\w+/\\U&/'", "sed 's/$/ \t/'",
        "sed 's/  / */'", "sed 's/  / /'", "sed '1i # comment\\n'", "head -c -1"}) {
    const std::string list = std::string("hopsum a b | ") + filter + " >list; ";
    EXPECT_EQ(output_of(list + "hopsum -c list"), "a: OK\nb: OK\n") << filter;
    const Outcome outcome = run(list + "printf bad >a; hopsum -c list; status=$?; printf one >a; exit $status");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(outcome.out, "a: FAILED\nb: OK\n") << filter;
  }
  EXPECT_EQ(output_of("(hopsum --tag -a m14 a; hopsum -l 100 b) | hopsum -c"), "a: OK\nb: OK\n");
  expect_failure(R"(printf '\xff\xfea\0b\0' | hopsum -c)", 1, "UTF-16");
}

TEST_F(Check, NeverPassesByAccident) {
  scratch_.write("key", "secret");
  const std::pair<const char*, const char*> cases[] = {
      {"hopsum -c /dev/null", "no file was verified"},
      {"echo '# nothing' | hopsum -c", "no file was verified"},
      {"(hopsum a; echo junk) | hopsum -c", "line 2: it is neither"},
      {"hopsum -l 31 a | hopsum -c", "has 31 bytes"},
      {"hopsum -a kt256 -l 32 --tag a | hopsum -c", "64 are expected"},
      {"hopsum a | sed s/a$/gone/ | hopsum -c --ignore-missing", "no file was verified"},
      {"hopsum a --no-names | hopsum -c", "--expect"},
      {"sha256sum a b | hopsum -c", "SHA-256 or BLAKE3"},
      {"md5sum a b | hopsum -c", "looks like MD5"},
      {"sha256sum --tag a | hopsum -c", "tagged SHA256"},
      {"hopsum --tag a | hopsum -c --key-file key", "did NOT match"},
      {"hopsum --tag -a turboshake128 a | hopsum -c --key-file key", "did NOT match"},
      {"hopsum --tag a --key-file key | hopsum -c", "give it with --key-file"},
      {"hopsum </dev/null | hopsum -c", "standard input"},
      {"yes | hopsum -c", "not a list"},
      {"hopsum -c /dev/zero", "over the limit"}};
  for (const auto& [command, words] : cases) expect_failure(command, 1, words);
  EXPECT_EQ(output_of("hopsum -l 16 a | hopsum -c -l 16"), "a: OK\n");
  EXPECT_EQ(output_of("hopsum --tag -a kt256 a --key-file key | hopsum -c --key-file key"), "a: OK\n");
  EXPECT_EQ(output_of("hopsum a b >list; rm b; hopsum -c --ignore-missing list"), "a: OK\n");
  EXPECT_EQ(run("hopsum -c --status list").out, "");
  EXPECT_EQ(output_of("hopsum a --expect " + digest_of("one")), "a: OK\n");
  EXPECT_EQ(run("hopsum a --expect " + digest_of("two")).status, 1);
}

TEST_F(Check, AuditsAFolderAndComparesManifests) {
  for (const char* name : {"same", "changed", "gone", "old/moved"}) scratch_.write(std::string("d/") + name, name);
  EXPECT_EQ(
      output_of(
          "cd d; hopsum -r -o sums; hopsum -c sums --audit .; mv sums ../before; cd ..; hopsum -c before --audit d"),
      "");
  output_of("cd d; echo more >>changed; rm gone; mv old new; echo fresh >fresh; hopsum -r --tag >../after");
  const Daemon daemon(scratch_);
  for (const std::string& command :
       {std::string("hopsum -c before --audit d"), "hopsum -c before --audit d --server " + daemon.address(),
        std::string("hopsum --compare before after")}) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(outcome.out, "changed: changed\nmissing: gone\nnew: fresh\nmoved: old/moved -> new/moved\n");
    EXPECT_THAT(outcome.err, HasSubstr("1 unchanged"));
  }
  expect_failure("mkdir void; hopsum -c /dev/null --audit void", 1, "no file was verified");
  expect_failure("hopsum a | sed 's| a$| ../a|' | hopsum -c --audit d", 1, "not under d");
  expect_failure("(hopsum a; hopsum b | sed s/b$/a/) | hopsum -c --audit .", 1, "listed twice");
}

TEST_F(Check, NeverTakesAnotherSpellingForAMissingFile) {
  const std::string name = "caf\xC3\xA9/\xC3\xBC";
  for (const std::string listed : {"cafe\xCC\x81/u\xCC\x88", "caf\xC3\xA9\\\xC3\xBC", ".\\cafe\xCC\x81\\\xC3\xBC "}) {
    scratch_.write("d/" + name, "sound");
    scratch_.write("d/a", "one");
    scratch_.write("list", digest_of("one") + "  a\n" + digest_of("sound") + "  " + listed + "\n");
    EXPECT_EQ(output_of("cd d; hopsum -c ../list --quiet; hopsum -c ../list --audit ."), "");
    scratch_.write("d/" + name, "rotten");
    const Outcome outcome = run("cd d; hopsum -c ../list --ignore-missing");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.out, HasSubstr(name + ": FAILED"));
  }
  scratch_.write("d/cafe\xCC\x81/u\xCC\x88", "twin");
  expect_failure("cd d; hopsum -c ../list --ignore-missing", 1, "several have it");
}

TEST_F(Check, AuditsAManifestOfAnyPrefixAgainstTheFolderOrACopy) {
  for (const char* name : {"d/only/x", "d/only/y"}) scratch_.write(name, name);
  output_of("cp -r d copy");
  for (const std::string folder : {"d", "./d/", "$PWD/d", "../$(basename $PWD)/d"})
    EXPECT_EQ(output_of("hopsum -r " + folder + " -o m --force && hopsum -c m --audit d && hopsum -c m --audit copy"),
              "")
        << folder;
  EXPECT_EQ(output_of(R"(hopsum -r d | sed '1s,/,\\,g' | hopsum -c --audit d)"), "");
  EXPECT_THAT(
      run("hopsum -r d copy | hopsum -c --audit d").err,
      ::testing::AllOf(HasSubstr("not under d: 2 of its names"), HasSubstr("2 unchanged, 0 changed, 0 missing")));
  EXPECT_EQ(run("cd d; hopsum -r -o ../m --force; mv only/* .; hopsum -c ../m --audit .").out,
            "moved: only/x -> x\nmoved: only/y -> y\n");
}

TEST_F(Check, AuditCallsNothingMissingOrMovedThatIsNot) {
  for (const char* name : {"d/p/twin", "d/q/twin"}) scratch_.write(name, "twin");
  for (const char* name : {"d/p/empty", "d/lock"}) scratch_.write(name, "");
  for (const char* name : {"d/p/1", "d/q/2"}) scratch_.write(name, name);
  output_of("cd d; hopsum -r -o ../before; mv p z; mv q k; mv lock fresh; hopsum -r -o ../after");
  for (const char* command : {"hopsum -c before --audit d", "hopsum --compare before after"}) {
    EXPECT_EQ(run(command).out,
              "missing: lock\nnew: fresh\nmoved: q/2 -> k/2\nmoved: q/twin -> k/twin\nmoved: p/1 -> z/1\n"
              "moved: p/empty -> z/empty\nmoved: p/twin -> z/twin\n");
  }
  EXPECT_EQ(output_of("cd d; ln -s k/2 link; ln -s z via; hopsum -rL -o ../linked; hopsum -c ../linked --audit ."), "");
  const std::string as_user = geteuid() == 0 ? "setpriv --bounding-set -dac_override,-dac_read_search " : "";
  const Outcome closed = run("chmod 0 d/k; " + as_user + "hopsum -c after --audit d -P; chmod 755 d/k");
  EXPECT_EQ(closed.out, "");
  EXPECT_THAT(closed.err, HasSubstr("0 missing, 0 new, 0 moved, 2 unreadable"));
}

}  // namespace
}  // namespace hopsum::test
