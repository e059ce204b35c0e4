#include "helpers/manifest_jobs.h"
#include "hopsum/hopmac.h"

namespace hopsum::test {
namespace {

class Tensors : public ManifestJobTest {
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

TEST_F(Tensors, GetALineEachWhateverTheSharding) {
  for (const std::string path : {"shards", "whole#1.safetensors"})
    EXPECT_EQ(told_by(hash_tensors, {{path}}), line_of(large_, path + "#a") + line_of("two", path + "#b%23%25"));
  const std::string keyed = hex(hopmac(bytes_of("key"), bytes_of("two"), {kKt128, 40}));
  EXPECT_THAT(
      told_by(hash_tensors, {.checkpoints = {"shards"}, .function = {.length = 40, .key = make_key(bytes_of("key"))}}),
      HasSubstr(keyed + "  shards#b"));
  const std::string shard = scratch_.read("shards/1.safetensors");
  EXPECT_THAT(told_by(hash_tensors, {{"shards"}, {{"shards/1.safetensors", true}}}), fails_and_tells("also an input"));
  EXPECT_TRUE(scratch_.read("shards/1.safetensors") == shard);
}

TEST_F(Tensors, AreCheckedAndAudited) {
  EXPECT_EQ(told_by(hash_tensors, {{"whole#1.safetensors"}, {{"list"}}, {LineFormat::Form::kTagged}, {kM14}}), "");
  EXPECT_EQ(told_by(check_tensors, {{"list"}}),
            "unchanged: whole#1.safetensors#a\nunchanged: whole#1.safetensors#b%23%25\n");
  EXPECT_EQ(told_by(check_tensors, {{"list"}, "shards"}), "");

  save("whole#1.safetensors", {{"a", "other"}, {"c", "three"}});
  EXPECT_THAT(told_by(check_tensors, {{"list"}}),
              fails_and_tells("changed: whole#1.safetensors#a\nmissing: whole#1.safetensors#b%23%25"));
  EXPECT_EQ(told_by(check_tensors, {{"list"}, "whole#1.safetensors"}), "changed: a\nmissing: b%23%25\nnew: c\nfailed");
}

TEST_F(Tensors, ThatAreLeftOutGetANote) {
  save("shards/old/1.safetensors", {{"a", "old"}});
  EXPECT_THAT(told_by(hash_tensors, {{"shards"}, {{"list"}}}), ::testing::MatchesRegex("note: shards: .*old/1.*\n"));
}

TEST_F(Tensors, OfOneCheckpointAreAuditedInAListOfSeveral) {
  save("other", {{"c", "three"}});
  EXPECT_EQ(told_by(hash_tensors, {{"shards", "other"}, {{"list"}}}), "");
  for (const std::string path : {"other", "./shards/"}) {
    EXPECT_EQ(told_by(check_tensors, {{"list"}, path}),
              "note: list: only " + path + " is audited, and not the other checkpoints that it lists\n");
  }
  EXPECT_EQ(told_by(check_tensors, {{"list"}, "whole#1.safetensors"}), "missing: c\nfailed");
}

TEST_F(Tensors, OfTwoCopiesAreComparedByTheirOwnNames) {
  save("other", {{"a", "changed"}, {"b#%", "two"}});
  for (const std::string path : {"shards", "whole#1.safetensors", "other"})
    EXPECT_EQ(told_by(hash_tensors, {{path}, {{path + ".k12"}}}), "");
  EXPECT_EQ(told_by(compare_copies, {"shards.k12", "whole#1.safetensors.k12"}), "copy: shards# whole#1.safetensors#\n");
  EXPECT_EQ(told_by(compare_copies, {"shards.k12", "other.k12"}), "copy: shards# other#\nchanged: a\nfailed");
}

TEST_F(Tensors, NeverPassByAccident) {
  EXPECT_THAT(told_by(check_tensors, {{"/dev/null"}}), fails_and_tells("no tensor was verified"));
  scratch_.write("list", told_by(hash_tensors, {{"shards"}}) + line_of("", "file"));
  EXPECT_THAT(told_by(check_tensors, {{"list"}}), fails_and_tells("not CHECKPOINT#TENSOR"));
  output_of("truncate -s -1 shards/2*");
  EXPECT_THAT(told_by(check_tensors, {{"list"}}), fails_and_tells("cut short"));
  EXPECT_THAT(told_by(hash_tensors, {{"shards"}}), ::testing::StartsWith("failure: "));
}

}  // namespace
}  // namespace hopsum::test
