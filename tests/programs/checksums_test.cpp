// MD5, SHA-1 and SHA-2 through the programs, against coreutils.
#include "helpers/process.h"

namespace hopsum::test {
namespace {

class ChecksumPrograms : public ProgramTest {
 protected:
  ChecksumPrograms() {
    for (size_t index = 0; index < 40; ++index)
      scratch_.write("d/" + std::to_string(index), random_bytes(index * index * index * 37, index));
    for (const char* name : {"d/new\nline", "d/back\\slash", "d/ space"}) scratch_.write(name, name);
  }

  static std::string by(const std::string& tool) {
    return "find d -type f -print0 | LC_ALL=C sort -z | xargs -0 " + tool;
  }
};

TEST_F(ChecksumPrograms, WriteWhatCoreutilsWrites) {
  const Daemon daemon(scratch_, "--root d");
  const std::string server = " --server " + daemon.address();
  for (const std::string name : {"md5", "sha1", "sha256", "sha512"}) {
    const std::string ours = "hopsum -r d -a " + name, theirs = by(name + "sum");
    for (const std::string form : {" --tag", " -b", " -z"}) EXPECT_EQ(output_of(ours + form), output_of(theirs + form));
    const std::string list = output_of(theirs);
    for (const std::string& way : {std::string(), server, server + " --on-server"})
      EXPECT_EQ(output_of(ours + way), list) << way;
  }
  EXPECT_EQ(output_of("cat d/39 | hopsum -a SHA-256"), output_of("sha256sum <d/39"));
  EXPECT_EQ(output_of("hopsum -a md5 --range 5:1000 --no-names d/39"),
            output_of("head -c 1005 d/39 | tail -c 1000 | md5sum | cut -c-32"));
}

TEST_F(ChecksumPrograms, GiveSeveralFunctionsFromOneRead) {
  const Daemon daemon(scratch_, "--root d");
  const std::string expected = output_of("sha256sum --tag d/39; md5sum --tag d/39; hopsum --tag d/39");
  for (const std::string& way :
       {std::string(), " --server " + daemon.address(), " --on-server --server " + daemon.address()}) {
    EXPECT_EQ(output_of("hopsum -a sha256,md5,kt128 d/39" + way), expected) << way;
    EXPECT_EQ(output_of("way='" + way + "'; hopsum -a md5,sha512 -r d $way | hopsum -c $way | grep -c OK"), "43\n");
    EXPECT_EQ(output_of(by("sha256sum") + " | hopsum -c" + way + " | grep -c OK"), "43\n");
  }
}

TEST_F(ChecksumPrograms, SayWhichFunctionProvedWhat) {
  EXPECT_EQ(run("sha256sum d/1 | hopsum -c").err, "hopsum: checked with SHA256\n");
  EXPECT_THAT(run("(sha1sum --tag d/1 d/2; sha256sum --tag d/3) | hopsum -c --quiet").err,
              HasSubstr("2 files were proved only by MD5 or SHA-1"));
  EXPECT_EQ(output_of("(md5sum --tag d/1 d/2; sha256sum --tag d/1 d/2) | hopsum -c -a sha256"), "d/1: OK\nd/2: OK\n");
  const std::string digest = output_of("sha256sum d/39").substr(0, 64);
  for (const std::string& expected : {digest, "sha256:" + digest}) {
    EXPECT_EQ(output_of("hopsum d/39 --expect " + expected), "d/39: OK\n");
    EXPECT_EQ(output_of("cat d/39 | hopsum --expect " + expected), "-: OK\n");
    EXPECT_EQ(run("hopsum d/38 --expect " + expected).status, 1);
  }
  EXPECT_EQ(run("hopsum d/39 -a kt128 --expect " + digest).status, 1);
  EXPECT_EQ(run("hopsum d/39 --expect sha3-256:" + digest).status, 1);
}

TEST_F(ChecksumPrograms, AreRefusedWhereTheyDoNotFit) {
  for (const auto& [command, words] : {std::pair{"hopsum -a sha256 d/1 --write-map m", "SHA256"},
                                       {"hopsum -a sha256 d/1 --key-file d/1", "SHA256"},
                                       {"hopsum -a md5 d/1 --custom x", "MD5"},
                                       {"hopsum -a sha1 d/1 --length 10", "SHA1"},
                                       {"hopsum -a sha512 d/1 --backend gpu", "only on the CPU"},
                                       {"hopsum -a md5,sha1 -r d -o m --update", "several functions"},
                                       {"hopsum-dedup find -a md5 d", "MD5"},
                                       {"hopsum-dedup find -a sha1 d", "SHA1"}})
    expect_failure(command, 2, words);
  EXPECT_THAT(output_of("cp d/39 d/copy; hopsum-dedup find -a sha256 d"), HasSubstr("1 duplicate in"));
}

}  // namespace
}  // namespace hopsum::test
