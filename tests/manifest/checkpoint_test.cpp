// Which files of a model's folder are read. client/python/tests/test_tensors.py has the headers that lie.
#include "manifest/checkpoint.h"

#include <nlohmann/json.hpp>

#include "helpers/support.h"

namespace hopsum::test {
namespace {

using ::testing::ElementsAre;

class CheckpointFolder : public ::testing::Test {
 protected:
  // Each file's one tensor is named after it.
  void save(std::initializer_list<std::string> files) {
    for (const std::string& file : files) {
      const nlohmann::json tensor = {{"dtype", "U8"}, {"shape", {1}}, {"data_offsets", {0, 1}}};
      std::string header = nlohmann::json{{std::filesystem::path(file).filename(), tensor}}.dump();
      header.resize(256, ' ');
      scratch_.write(file, std::string("\0\1\0\0\0\0\0\0", 8) + header + "x");
    }
  }

  void index(const std::string& name, std::initializer_list<std::string> files) {
    nlohmann::json map;
    for (const std::string& file : files) map[file] = file;
    scratch_.write(name, nlohmann::json{{"weight_map", map}}.dump());
  }

  void remove(const std::string& name) { std::filesystem::remove_all(scratch_.path(name)); }

  std::vector<std::string> tensors(const std::string& name = "") const {
    std::vector<std::string> names;
    for_each_shard(scratch_.path(name),
                   [&](const Shard& shard) { names.insert(names.end(), shard.names.begin(), shard.names.end()); });
    return names;
  }

  void expect_refusal(const std::string& words) const {
    EXPECT_THAT([&] { tensors(); }, fails_with(words));
  }

  void save_pipeline() {
    scratch_.write("model_index.json", R"({"_class_name": "Pipeline", "requires_safety_checker": true,
      "unet": ["diffusers", "UNet2DModel"], "text_encoder": ["transformers", "CLIPTextModel"],
      "safety_checker": [null, null], "scheduler": ["diffusers", "DDIMScheduler"], "words": ["x", "CLIPTokenizer"]})");
    scratch_.write("scheduler/scheduler_config.json", "{}");
    save({"unet/diffusion_pytorch_model.safetensors", "text_encoder/model.safetensors"});
  }

  Scratch scratch_;
};

TEST_F(CheckpointFolder, TransformersTakesTheWholeFileBeforeAnIndex) {
  save({"model.safetensors", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"});
  index("model.safetensors.index.json", {"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"});
  EXPECT_THAT(tensors(), ElementsAre("model.safetensors"));
  EXPECT_EQ(tensors("model.safetensors.index.json").size(), 2);
  remove("model-00002-of-00002.safetensors");
  EXPECT_THAT(tensors(), ElementsAre("model.safetensors"));
  remove("model.safetensors");
  expect_refusal("model-00002-of-00002.safetensors");
}

TEST_F(CheckpointFolder, DiffusersTakesTheIndexFirst) {
  save({"diffusion_pytorch_model.safetensors", "part.safetensors"});
  index("diffusion_pytorch_model.safetensors.index.json", {"part.safetensors"});
  EXPECT_THAT(tensors(), ElementsAre("part.safetensors"));
  save({"model.safetensors"});
  expect_refusal("both transformers and diffusers");
}

TEST_F(CheckpointFolder, TheDefaultComesBeforeAnyVariant) {
  save({"model.safetensors", "model.fp16.safetensors", "model.bf16-00001-of-00002.safetensors"});
  index("model.safetensors.index.bf16.json", {"model.bf16-00001-of-00002.safetensors", "absent"});
  EXPECT_THAT(tensors(), ElementsAre("model.safetensors"));
  remove("model.safetensors");
  expect_refusal(R"(name one of "model.fp16.safetensors", "model.safetensors.index.bf16.json")");
}

TEST_F(CheckpointFolder, AVariantWithAShardMissingFailsHoweverItIsSpelled) {
  const std::array<std::string, 3> spellings[] = {
      {"model.fp16-00001-of-00002.safetensors", "model.fp16-00002-of-00002.safetensors",
       "model.safetensors.index.fp16.json"},
      {"model-00001-of-00002.fp16.safetensors", "model-00002-of-00002.fp16.safetensors",
       "model.safetensors.fp16.index.json"},
      {"other-1-of-2.fp16.safetensors", "other-2-of-2.fp16.safetensors", "other.safetensors.index.fp16.json"}};
  for (const auto& [first, second, its_index] : spellings) {
    save({first, second});
    EXPECT_THAT(tensors(), ElementsAre(first, second));
    index(its_index, {first, second});
    EXPECT_THAT(tensors(), ElementsAre(first, second));
    remove(second);
    expect_refusal(second);
    remove(its_index);
    expect_refusal("only 1 of its 2 shards");
    remove(first);
  }
}

TEST_F(CheckpointFolder, ShardsOfTwoVariantsMakeNoWhole) {
  save({"model-00001-of-00002.safetensors", "model-00002-of-00002.fp16.safetensors"});
  expect_refusal("only 1 of its 2 shards");
}

TEST_F(CheckpointFolder, ShardsMayCountFromZero) {
  save({"model-00000-of-00002.safetensors", "model-00002-of-00002.safetensors"});
  expect_refusal("only 2 of its 3 shards");
  save({"model-00001-of-00002.safetensors"});
  EXPECT_EQ(tensors().size(), 3);
}

TEST_F(CheckpointFolder, ItsSettingsSayWhatALoaderReads) {
  save({"model.safetensors", "consolidated.safetensors", "adapter_model.safetensors"});
  expect_refusal("no config.json or index");
  scratch_.write("config.json", R"({"limit": Infinity})");
  EXPECT_THAT(tensors(), ElementsAre("model.safetensors"));
  scratch_.write("adapter_config.json", "{}");
  EXPECT_THAT(tensors(), ElementsAre("adapter_model.safetensors", "model.safetensors"));
  remove("adapter_config.json");
  scratch_.write("config.json", R"({"transformers_weights": "consolidated.safetensors"})");
  EXPECT_THAT(tensors(), ElementsAre("consolidated.safetensors"));
  scratch_.write("config.json", R"({"transformers_weights": "../a.safetensors"})");
  expect_refusal("in or below");
}

TEST_F(CheckpointFolder, APickleThatTheLoaderPrefersIsNamed) {
  scratch_.write("pytorch_model.bin", "");
  save({"model.fp16.safetensors"});
  expect_refusal(R"(reads pytorch_model.bin, which is not safetensors; name one of "model.fp16.safetensors")");
  save({"model.safetensors"});
  EXPECT_THAT(tensors(), ElementsAre("model.safetensors"));
}

TEST_F(CheckpointFolder, NamesThatNoLoaderKnowsAreAllRead) {
  save({"a.safetensors", "model.1.safetensors", "model.layers.0.safetensors"});
  EXPECT_EQ(tensors().size(), 3);
  index("b.safetensors.index.json", {"a.safetensors"});
  EXPECT_THAT(tensors(), ElementsAre("a.safetensors"));
  save({"b.safetensors"});
  expect_refusal("stale");
  index("c.safetensors.index.json", {"a.safetensors"});
  expect_refusal(R"(name one of "b.safetensors.index.json", "c.safetensors.index.json")");
}

TEST_F(CheckpointFolder, APipelineIsItsListedComponents) {
  save_pipeline();
  save({"single_file.safetensors", "vae_1_0/model.safetensors", "unet/diffusion_pytorch_model.fp16.safetensors"});
  EXPECT_THAT(tensors(), ElementsAre("text_encoder.model.safetensors", "unet.diffusion_pytorch_model.safetensors"));
  EXPECT_THAT(tensors("text_encoder"), ElementsAre("model.safetensors"));
  index("unet/diffusion_pytorch_model.safetensors.index.json", {"model.safetensors"});
  save({"unet/part.safetensors"});
  expect_refusal("unet/model.safetensors");
  index("unet/diffusion_pytorch_model.safetensors.index.json", {"part.safetensors"});
  EXPECT_THAT(tensors(), ElementsAre("text_encoder.model.safetensors", "unet.part.safetensors"));
}

TEST_F(CheckpointFolder, APipelineWithAComponentMissingFails) {
  save_pipeline();
  remove("text_encoder/model.safetensors");
  scratch_.write("text_encoder/pytorch_model.bin", "");
  expect_refusal("text_encoder: it has no safetensors file");
  save({"text_encoder/model.fp16.safetensors"});
  expect_refusal("text_encoder: its loader reads pytorch_model.bin");
  remove("text_encoder");
  expect_refusal("text_encoder: No such file");
  remove("model_index.json");
  expect_refusal(R"(name one of "unet")");
}

TEST_F(CheckpointFolder, APipelineLoadsOneVariant) {
  save_pipeline();
  remove("unet");
  save({"unet/diffusion_pytorch_model.fp16.safetensors"});
  EXPECT_EQ(tensors()[0], "text_encoder.model.safetensors");
  save({"text_encoder/model.fp16.safetensors"});
  EXPECT_THAT(tensors(),
              ElementsAre("text_encoder.model.fp16.safetensors", "unet.diffusion_pytorch_model.fp16.safetensors"));
  save({"unet/diffusion_pytorch_model.bf16.safetensors"});
  expect_refusal(R"(the variants "bf16", "fp16")");
}

TEST_F(CheckpointFolder, ASentenceTransformerIsItsListedModules) {
  scratch_.write("modules.json", R"([{"idx": 0, "path": "", "type": "models.Transformer"},
    {"path": "1_Pooling", "type": "models.Pooling"}, {"path": "2_Dense", "type": "models.Dense"},
    {"path": "3_Own/", "type": "custom.Own"}, {"path": "4_Normalize", "type": "models.Normalize"}])");
  scratch_.write("1_Pooling/config.json", "{}");
  save({"model.safetensors", "2_Dense/model.safetensors", "3_Own/model.safetensors"});
  EXPECT_THAT(tensors(), ElementsAre("2_Dense.model.safetensors", "3_Own.model.safetensors", "model.safetensors"));
  remove("3_Own/model.safetensors");
  scratch_.write("3_Own/pytorch_model.bin", "");
  expect_refusal("3_Own: it has no safetensors file");
  remove("2_Dense");
  expect_refusal("2_Dense: No such file");
  for (const auto& [text, words] : {std::pair{R"([{"path": "../a", "type": "b"}])", "in or below"},
                                    {R"([{"path": 1, "type": "b"}])", "in or below"},
                                    {"[1]", "needs a path and a type"},
                                    {"{}", "not a list"}}) {
    scratch_.write("modules.json", text);
    expect_refusal(words);
  }
}

TEST_F(CheckpointFolder, TheFilesThatAreNotReadAreNamed) {
  const auto note = [&](const std::string& name) { return for_each_shard(scratch_.path(name), [](const Shard&) {}); };
  save({"part.safetensors", "._part.safetensors", ".cache/part.safetensors"});
  index("model.safetensors.index.json", {"part.safetensors"});
  EXPECT_EQ(note(""), "");
  save({"mtp.safetensors", "model.fp16.safetensors", "more/deep/a.safetensors"});
  for (const char* folder : {"", ".", "more/.."}) {
    EXPECT_THAT(note(folder),
                ::testing::EndsWith(R"(: "model.fp16.safetensors", "more/deep/a.safetensors", "mtp.safetensors")"));
  }
  EXPECT_EQ(note("part.safetensors"), "");
}

TEST_F(CheckpointFolder, AnEarlyPipelineHasNoFolders) {
  scratch_.write("model_index.json", R"({"unet": ["diffusers", "UNet2DModel"]})");
  save({"diffusion_pytorch_model.safetensors"});
  EXPECT_THAT(tensors(), ElementsAre("diffusion_pytorch_model.safetensors"));
}

}  // namespace
}  // namespace hopsum::test
