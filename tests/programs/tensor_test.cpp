#include "helpers/process.h"

namespace hopsum::test {
namespace {

class Tensors : public ProgramTest {
 protected:
  Tensors() {
    save("whole#1.safetensors", {{"b#%", "two"}, {"a", large_}});
    save("shards/1.safetensors", {{"a", large_}});
    save("shards/2.safetensors", {{"b#%", "two"}});
  }

  void save(const std::string& path, const std::vector<std::pair<std::string, std::string>>& tensors) {
    std::string header, data;
    for (const auto& [name, bytes] : tensors) {
      header += (header.empty() ? "{\"" : ",\"") + name + R"(":{"dtype":"U8","shape":[)" + std::to_string(bytes.size());
      header += R"(],"data_offsets":[)" + std::to_string(data.size()) + ",";
      data += bytes;
      header += std::to_string(data.size()) + "]}";
    }
    header.resize(255, ' ');
    scratch_.write(path, std::string("\0\1\0\0\0\0\0\0", 8) + header + "}" + data);
  }

  const std::string large_ = std::string(3'000'000, 'x');
};

TEST_F(Tensors, GetALineEachByAnyRoute) {
  const Daemon daemon(scratch_);
  scratch_.write("two", "two");
  const std::string lines = digest_of(large_) + "  shards#a\n" + digest_of("two") + "  shards#b%23%25\n";
  EXPECT_EQ(output_of("hopsum --tensors shards"), lines);
  EXPECT_EQ(output_of("hopsum --tensors shards --server " + daemon.address()), lines);
  EXPECT_EQ(output_of("hopsum --tensors whole* --no-names"), output_of("hopsum --tensors shards --no-names"));
  EXPECT_EQ(output_of("hopsum --tensors shards/2* --key-file two -l 40 --no-names"),
            output_of("hopsum two --key-file two -l 40 --no-names"));
  expect_failure("hopsum --tensors shards --on-server --server " + daemon.address(), 2, "cannot be read");
  expect_failure("hopsum --tensors", 2, "needs a FILE");
  expect_failure("hopsum --tensors shards --force -o shards/1.safetensors", 1, "1.safetensors");
  EXPECT_EQ(output_of("hopsum --tensors shards"), lines);
}

TEST_F(Tensors, AreCheckedAndAudited) {
  EXPECT_EQ(output_of("hopsum --tensors whole* --tag -a m14 -o list; hopsum --tensors -c list"),
            "whole#1.safetensors#a: OK\nwhole#1.safetensors#b%23%25: OK\n");
  EXPECT_EQ(output_of("hopsum --tensors -c list --audit shards"), "");

  save("whole#1.safetensors", {{"a", "other"}, {"c", "three"}});
  const Outcome checked = run("hopsum --tensors -c list"), audited = run("hopsum --tensors -c list --audit whole*");
  EXPECT_EQ(checked.out, "whole#1.safetensors#a: FAILED\nwhole#1.safetensors#b%23%25: FAILED open or read\n");
  EXPECT_EQ(audited.out, "changed: a\nmissing: b%23%25\nnew: c\n");
  EXPECT_EQ(checked.status, 1);
  EXPECT_EQ(audited.status, 1);
}

TEST_F(Tensors, NeverPassByAccident) {
  expect_failure("hopsum --tensors -c /dev/null", 1, "no tensor was verified");
  expect_failure("(hopsum --tensors shards; hopsum shards/*) | hopsum --tensors -c", 1, "not CHECKPOINT#TENSOR");
  expect_failure("hopsum --tensors shards >list; truncate -s -1 shards/2*; hopsum --tensors -c list", 1, "cut short");
  EXPECT_EQ(run("hopsum --tensors shards").out, "");
}

}  // namespace
}  // namespace hopsum::test
