"""check_weights on models as transformers loads them.

They are tiny, and are stored with the names of the real ones. With HOPSUM_TEST_REAL_MODELS=1, the real ones are
downloaded and checked too.
"""

import os
import re
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

import hopsum
from support import program

SIZES = {"vocab_size": 99, "hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
# Each one's class with a head, and the settings of its tiny form.
MODELS = {
    "openai-community/gpt2": ("GPT2LMHeadModel", {}),
    "distilbert/distilgpt2": ("GPT2LMHeadModel", {}),
    "google-t5/t5-small": ("T5ForConditionalGeneration", {"d_ff": 32, "d_kv": 8, "num_decoder_layers": 2}),
    "google-bert/bert-base-uncased": ("BertForMaskedLM", {"intermediate_size": 32}),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("LlamaForCausalLM", {"intermediate_size": 32, "tie_word_embeddings": True}),
}
REAL = pytest.mark.skipif(not os.environ.get("HOPSUM_TEST_REAL_MODELS"), reason="it downloads 2 GB")


def as_published(name, tensors):
    if "gpt2" in name:
        tensors |= {f"transformer.h.{layer}.attn.bias": torch.ones(1, 1, 8, 8) for layer in range(3)}
    if name.endswith("/gpt2"):
        return {key.removeprefix("transformer."): tensor for key, tensor in tensors.items()}
    if "t5" in name:
        return tensors | {"decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight": torch.ones(32, 2)}
    if "bert-base" in name:
        for head, rows in ("bert.pooler.dense", 16), ("cls.seq_relationship", 2):
            tensors |= {f"{head}.weight": torch.randn(rows, 16), f"{head}.bias": torch.randn(rows)}
        return {
            key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensors[key] for key in tensors
        }
    return {key: tensor.bfloat16() for key, tensor in tensors.items()} if "SmolLM2" in name else tensors


def save_tiny(name, kind, folder):
    torch.manual_seed(0)
    kind(kind.config_class(**SIZES, **MODELS[name][1])).save_pretrained(folder)
    tensors = {key: torch.randn_like(tensor) for key, tensor in load_file(folder / "model.safetensors").items()}
    save_file(as_published(name, tensors), folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.fixture(
    scope="module",
    params=[*((name, "tiny") for name in MODELS), *(pytest.param((name, "real"), marks=REAL) for name in MODELS)],
    ids=" ".join,
)
def published(request, tmp_path_factory):
    """The model's class with a head, its folder, and the type that it is stored in."""
    name, size = request.param
    kind, stored_type = getattr(transformers, MODELS[name][0]), torch.bfloat16 if "SmolLM2" in name else torch.float32
    if size == "tiny":
        return kind, save_tiny(name, kind, tmp_path_factory.mktemp("model")), stored_type
    return kind, Path(snapshot_download(name, allow_patterns=["config.json", "model.safetensors"])), stored_type


def changed_in(model, checkpoint):
    with pytest.raises(hopsum.WeightsDifferError) as caught:
        hopsum.check_weights(model, checkpoint)
    assert {problem.kind for problem in caught.value.report.problems} == {"changed"}
    return {problem.name: problem for problem in caught.value.report.problems}


def assert_damage_is_found(model, checkpoint):
    stack = next(each for each in model.modules() if isinstance(each, torch.nn.ModuleList))
    prefix = next(name for name, each in model.named_modules() if each is stack)
    first, second = ({name for name in model.state_dict() if name.startswith(f"{prefix}.{n}.")} for n in (1, 2))

    name = max(first, key=lambda name: model.get_parameter(name).numel())
    data = model.get_parameter(name).data.view(torch.uint8).view(-1)
    data[-4] ^= 1
    ((found, problem),) = changed_in(model, checkpoint).items()
    assert found == name and (problem.differing_leaves, problem.first_offset) in ((1, len(data) - 4), (None, None))
    data[-4] ^= 1

    stack[1], stack[2] = stack[2], stack[1]
    assert changed_in(model, checkpoint).keys() == first | second
    stack[1], stack[2] = stack[2], stack[1]

    for parameter in stack[1].parameters():
        parameter.data.zero_()
    assert changed_in(model, checkpoint).keys() == first


@pytest.mark.parametrize("loaded_type", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("has_head", [True, False], ids=["head", "base"])
def test_a_model_passes_until_it_is_damaged(published, has_head, loaded_type):
    kind, folder, stored_type = published
    model = (kind if has_head else transformers.AutoModel).from_pretrained(folder, dtype=loaded_type)
    report = hopsum.check_weights(model, folder)
    print(report)
    assert report.matched.keys() == model.state_dict().keys()
    assert bool(re.search(r"\d+ cast from", str(report).splitlines()[0])) == (loaded_type != stored_type)
    assert_damage_is_found(model, folder)


def test_a_saved_list_proves_it_too(published, tmp_path):
    kind, folder, stored_type = published
    program("--tensors", folder, "-o", tmp_path / "model.k12")
    model = kind.from_pretrained(folder, dtype=stored_type)
    assert hopsum.check_weights(model, tmp_path / "model.k12").matched.keys() == model.state_dict().keys()
    assert_damage_is_found(model, tmp_path / "model.k12")


def test_a_model_with_too_few_layers_fails(published):
    kind, folder, _ = published
    with pytest.raises(hopsum.WeightsDifferError, match="missing layer"):
        hopsum.check_weights(kind.from_pretrained(folder, num_hidden_layers=2), folder)


@pytest.mark.parametrize("family", ["ViT", "Dinov2"])
def test_the_renamings_that_transformers_recorded_are_followed(family, tmp_path):
    kind = getattr(transformers, f"{family}ForImageClassification")
    original = kind(kind.config_class(**SIZES, intermediate_size=32, image_size=8, patch_size=4))
    for parameter in original.parameters():
        parameter.data.normal_()
    original.save_pretrained(tmp_path)
    assert any(".query." in name for name in load_file(tmp_path / "model.safetensors"))

    model = kind.from_pretrained(tmp_path)
    assert "renamed as transformers recorded" in hopsum.check_weights(model, tmp_path, strict=True).rules
    assert hopsum.check_weights(torch.nn.DataParallel(model), tmp_path, strict=True)
    base = transformers.AutoModel.from_pretrained(tmp_path)
    assert hopsum.check_weights(base, tmp_path, ignore="pooler.*")
    base.save_pretrained(folder := tmp_path / "base")
    assert hopsum.check_weights(kind.from_pretrained(folder), folder, ignore="classifier.*")
    attention = next(each for each in model.modules() if hasattr(each, "q_proj"))
    attention.q_proj, attention.k_proj = attention.k_proj, attention.q_proj
    assert len(changed_in(model, tmp_path)) == 4
    attention.q_proj, attention.k_proj = attention.k_proj, attention.q_proj
    assert_damage_is_found(model, tmp_path)
