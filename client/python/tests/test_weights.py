"""check_weights in one process: each thing that loaders do, and each way in which a wrong model could pass."""

import json
import os
import pickle
import random
import subprocess
import sys
from collections import UserDict

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import hopsum
from hopsum import _native
from hopsum._weights import loaded
from support import MIB, program

FLOATS = torch.float32, torch.bfloat16, torch.float16


def weights(*names, shape=(4, 3)):
    """The same values for the same name, and others for another."""
    seeds = {name: torch.Generator().manual_seed(random.Random(name).getrandbits(32)) for name in names}
    return {name: torch.randn(shape, generator=seed) for name, seed in seeds.items()}


def layers(count, *parts):
    return [f"h.{index}.{part}" for index in range(count) for part in parts]


def renamed(tensors, *replacements, prefix=""):
    def new_name(name):
        for old, new in replacements:
            name = name.replace(old, new)
        return prefix + name

    return {new_name(name): tensor for name, tensor in tensors.items()}


def swapped(tensors, first, second):
    return tensors | {first: tensors[second], second: tensors[first]}


@pytest.fixture
def save(tmp_path):
    def save(tensors, name="model.safetensors"):
        save_file({key: tensor.clone() for key, tensor in tensors.items()}, tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def save_list(save, tmp_path):
    def save_list(tensors, *options):
        (tmp_path / "list").write_bytes(program("--tensors", *options, path := save(tensors)))
        path.unlink()
        return tmp_path / "list"

    return save_list


@pytest.fixture(params=["by bytes", "by digests"])
def either_route(request, monkeypatch):
    """A tensor on a GPU is compared by its digest. This sends those on the host the same way."""
    describe = loaded._describe
    if request.param == "by digests":
        monkeypatch.setattr(loaded, "_describe", lambda tensor: describe(tensor)._replace(is_on_gpu=True))


def failure(*arguments, **options):
    with pytest.raises(hopsum.WeightsDifferError) as caught:
        hopsum.check_weights(*arguments, **options)
    report = caught.value.report
    assert not report and str(caught.value) == str(report) and str(report).startswith("FAILED: ")
    return report


def problems(*arguments, **options):
    return {problem.name: problem.kind for problem in failure(*arguments, **options).problems}


def test_the_report_says_what_matched_and_how(save):
    stored = weights("wte.weight", "mask", *layers(2, "norm.gamma", "q", "k"))
    path, model = save(stored), {name: tensor.bfloat16() for name, tensor in stored.items() if name != "mask"}
    for index in range(2):
        model[f"h.{index}.qk"] = torch.cat([model.pop(f"h.{index}.q"), model.pop(f"h.{index}.k")])
    model = renamed(model, ("gamma", "weight"), prefix="net.") | {"head": model["wte.weight"], "new": torch.ones(1)}
    report = hopsum.check_weights(model, path, fused={"qk": ["q", "k"]}, ignore="new")
    assert report and report.bytes == 7 * 24 and report.matched["net.h.1.qk"] == ("h.1.q", "h.1.k")
    assert str(report).splitlines() == [
        f"OK: 6 of 6 tensors match {path}; 6 cast from float32 to bfloat16; 1 ignored",
        "names: the loader added the prefix 'net.' (7)",
        "names: the loader renamed 'gamma' to 'weight' (2)",
        "tied: head = net.wte.weight",
        "fused: net.h.0.qk, net.h.1.qk",
        "ignored: new",
        "stored but unused: mask",
    ]


def test_the_error_can_be_sent_to_another_process(save):
    with pytest.raises(hopsum.Error) as caught:
        hopsum.check_weights({"a\nb": torch.ones(4, 3)}, save(weights("a\nb")))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert copy.report == caught.value.report and len(str(copy).splitlines()) == 2


@pytest.mark.parametrize("kind", [torch.float32, torch.bfloat16])
def test_differing_leaves_are_counted_and_the_first_is_found(save, kind):
    stored = weights("w", shape=(9 * MIB + 5,))  # compared in several parts
    path, model = save(stored), {"w": stored["w"].to(kind, copy=True)}
    data = model["w"].view(torch.uint8)
    leaves = -(-len(data) // 8192)
    for offsets, count in (
        ([0], 1),
        ([len(data) - 1], 1),
        ([8191, 8192], 2),
        ([16 * MIB - 1, 16 * MIB, 16 * MIB + 9], 2),
    ):
        data[offsets] ^= 1
        (problem,) = failure(model, path).problems
        assert (problem.leaves, problem.differing_leaves, problem.first_offset) == (leaves, count, offsets[0])
        assert f"{count} of {leaves} leaves" in str(problem) and f"byte {offsets[0]}" in str(problem)
        data[offsets] ^= 1
    assert hopsum.check_weights(model, path)
    assert failure({"w": -model["w"]}, path).problems[0].differing_leaves == leaves


def test_a_checkpoint_that_is_not_cached_or_has_holes(save, either_route):
    stored = weights("a", "b", shape=(MIB,))
    stored["a"][5000:900_000] = 0
    subprocess.run(["fallocate", "--dig-holes", path := save(stored)], check=True)
    for kind in torch.float32, torch.float16:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        model = {name: tensor.to(kind, copy=True) for name, tensor in stored.items()}
        model["a"][400_000] = 1
        assert problems(model, path) == {"a": "changed"}


def test_a_sharded_checkpoint_and_the_files_beside_it(save, tmp_path):
    stored = weights("a", "b")
    files = {
        name: save({name: stored[name]}, f"model-0000{n}-of-00002.safetensors").name for n, name in enumerate("ab", 1)
    }
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    save(weights("c"), "other.safetensors")
    assert "other.safetensors" in str(hopsum.check_weights(stored, tmp_path))
    assert hopsum.check_weights(stored, tmp_path / "model.safetensors.index.json")
    assert problems(swapped(stored, "a", "b"), os.fsencode(tmp_path)) == {"a": "changed", "b": "changed"}


def test_a_checkpoint_that_changes_meanwhile_is_an_error(save):
    path = save(stored := weights("a"))
    with pytest.raises(hopsum.FileChangedError, match=path.name):
        hopsum.check_weights(stored, path, rename=lambda name: os.utime(path, (1, 1)))


def test_every_kind_of_tensor(save):
    kinds = torch.float64, torch.int64, torch.int8, torch.uint16, torch.bool, torch.complex64, torch.float8_e5m2
    stored = {str(kind): torch.arange(6).reshape(2, 3).to(kind) for kind in (*kinds, torch.float8_e4m3fn, *FLOATS)}
    stored |= {"scalar": torch.tensor(2.0), "empty": torch.ones(0, 3), "bytes": torch.tensor([1, 2], dtype=torch.uint8)}
    assert hopsum.check_weights(stored, path := save(stored), strict=True).casts == {}

    class OnlyDLPack:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    array = np.arange(6, dtype="f4").reshape(2, 3)
    for tensor in np.asfortranarray(array), array.astype(ml_dtypes.bfloat16), OnlyDLPack(array), memoryview(array):
        model = stored | {"torch.float32": tensor, "bytes": b"\1\2", "scalar": np.float32(2)}
        assert hopsum.check_weights(model, path)
    assert problems(stored | {"torch.float32": array.view(">f4")}, path) == {"torch.float32": "retyped"}


def test_pytorch_is_optional(save):
    script = "import hopsum, sys; hopsum.check_weights({'a': b'abc'}, sys.argv[1]); assert 'torch' not in sys.modules"
    path = save({"a": torch.tensor(list(b"abc"), dtype=torch.uint8)})
    subprocess.run([sys.executable, "-c", script, path], check=True)


class TestNames:
    @pytest.mark.parametrize(
        "change",
        [
            lambda tensors: renamed(tensors, prefix="_orig_mod.module."),
            lambda tensors: renamed(tensors, ("h.2.", "h.2._orig_mod.")),
            lambda tensors: renamed(tensors, ("fc.", "_checkpoint_wrapped_module.fc.base_layer."), prefix="model."),
            lambda tensors: renamed(tensors, ("net.", "")),
            lambda tensors: renamed(tensors, ("net.", "model.")),
            lambda tensors: renamed(tensors, ("gamma", "weight"), ("beta", "bias")),
            lambda tensors: renamed(tensors, ("net.", ""), ("gamma", "weight"), ("beta", "bias"), ("ln_1", "norm1")),
            lambda tensors: renamed(tensors, ("kernel", "weight"), prefix="module."),
        ],
    )
    def test_rules_are_worked_out_and_swapped_layers_still_fail(self, save, change):
        stored = renamed(weights("wte", *layers(3, "ln_1.gamma", "ln_1.beta", "fc.kernel")), prefix="net.")
        assert hopsum.check_weights(change(stored), path := save(stored), strict=True).rules
        for pair in ("net.h.0.fc.kernel", "net.h.2.fc.kernel"), ("net.h.1.ln_1.gamma", "net.h.1.ln_1.beta"):
            assert problems(change(swapped(stored, *pair)), path) == dict.fromkeys(
                change(dict.fromkeys(pair)), "changed"
            )

    @pytest.mark.parametrize(
        ("old", "new"),
        [
            ("h.0.", "h.1."),
            ("h.0.", "h.00."),
            ("h.0.", "h."),
            ("h.0.", ""),
            ("fc1", "fc2"),
            ("fc1", "fc"),
            ("h", "7.h"),
            ("h", "stage1.h"),
        ],
    )
    def test_a_rule_never_changes_a_number(self, save, old, new):
        stored = weights("h.0.fc1.weight", "h.0.fc1.bias")
        assert (
            problems(model := renamed(stored, (old, new)), save(stored)).items()
            >= dict.fromkeys(model, "not stored").items()
        )
        assert "not stored" in problems(stored, save(model)).values()

    def test_a_rule_never_overrides_an_exact_match(self, save):
        stored = weights("a", "ema.a", "ema.b", "ema.c", "n.weight", "n.gamma")
        model = {"a": stored["ema.a"], "b": stored["ema.b"], "c": stored["ema.c"], "n.weight": stored["n.gamma"]}
        assert problems(model, save(stored)) == {"a": "changed", "n.weight": "changed"}

    def test_one_stored_tensor_proves_one_name(self, save):
        path = save(stored := weights("norm.gamma"))
        model = {"norm.gamma": stored["norm.gamma"], "norm.weight": stored["norm.gamma"].clone()}
        assert problems(model, path) == {"norm.weight": "not stored"}
        model = {"norm.gamma": stored["norm.gamma"], "new.norm.gamma": stored["norm.gamma"].clone()}
        assert problems(model, path) == {"new.norm.gamma": "not stored"}

    def test_two_rules_that_fit_fail_though_the_bytes_agree(self, save):
        model = weights("a", "b", "c")
        path = save(renamed(model, prefix="model.") | renamed(model, prefix="ema.") | weights("model.d"))
        report = failure(model, path)
        assert (
            {each.kind for each in report.problems} == {"ambiguous"} and "'ema.'" in str(report) and not report.matched
        )
        assert hopsum.check_weights(model, path, rename=lambda name: "ema." + name)
        both = renamed(model, prefix="x.") | renamed({name: each.clone() for name, each in model.items()}, prefix="y.")
        assert problems(both, save(model)) == dict.fromkeys(both, "ambiguous")

        stored = weights(*layers(2, "query", "key"))
        model, path = renamed(stored, ("query", "q"), ("key", "k")), save(stored)
        assert problems(model, path) == dict.fromkeys(model, "ambiguous")
        assert hopsum.check_weights(model, path, rename={"q": "query"})

    def test_one_name_is_too_few_for_a_rule(self, save):
        stored = weights("a", "head.w")
        assert problems(renamed(stored, ("head", "new")), save(stored)) == {"new.w": "not stored"}

    def test_rename_takes_whole_parts_or_a_function(self, save):
        stored = weights("h.0.attn.w", "h.1.attn.w", "norm", "n")
        model, path = renamed(stored, ("h.", "net.blocks."), ("attn", "mixer.base")), save(stored)
        assert hopsum.check_weights(model, path, rename={"net.blocks.": "h", "mixer.base": "attn", "orm": "x"})
        assert hopsum.check_weights(model, path, rename=dict(zip(model, stored, strict=True)).get)
        assert problems(stored, path, rename={"norm": "n", "n": "norm"}) == {"norm": "changed", "n": "changed"}

    def test_a_renumbered_name_is_never_compared_with_its_own(self, save):
        path = save(stored := weights("h.0.w", "h.1.w", "e"))
        assert hopsum.check_weights(swapped(stored, "h.0.w", "h.1.w"), path, rename={"0": "1", "1": "0"})
        assert "h.1.w" not in failure(stored, path, rename={"1": "2"}).matched

    def test_a_stored_tensor_that_rename_passes_over_fails(self, save):
        path = save(stored := weights("q", "k"))
        assert problems({"q": stored["q"], "k": stored["q"].clone()}, path, rename={"k": "q"}) == {"k": "unused"}

    def test_an_untied_copy_can_be_named(self, save):
        path = save(stored := weights("wte", "wpe"))
        model = renamed(stored, prefix="net.") | {"head": stored["wte"].clone()}
        assert hopsum.check_weights(model, path, rename={"head": "wte"}).matched["net.wte"] == ("wte",)


@pytest.mark.usefixtures("either_route")
class TestTies:
    def test_a_stored_name_is_always_compared(self, save):
        stored = weights("net.wte", "net.wpe", "net.head")
        model = renamed(stored | {"net.head": stored["net.wte"]}, ("net.", ""))
        assert problems(model, path := save(stored)) == {"head": "changed"}
        assert problems(renamed(model, prefix="net."), path, rename={"head": "lost"}) == {"net.head": "changed"}
        assert "net.head" not in failure(renamed(model, prefix="net."), path, rename={"head": "h7"}).matched

    def test_a_wrapper_does_not_hide_that_a_tied_name_is_stored(self, save):
        path = save(stored := weights("wte.w", "head.w"))
        model = dict.fromkeys(["wte.w", "head._orig_mod.w"], stored["wte.w"])
        assert problems(model, path) == {"head._orig_mod.w": "changed"}

    def test_only_the_same_address_shape_and_strides_prove(self, save):
        path = save(stored := weights("w", shape=(4, 4)) | {"none": torch.ones(0)})
        tensor = stored["w"]
        assert hopsum.check_weights({"head": tensor.detach()} | stored, path).tied == {"head": "w"}
        for other in tensor.clone(), tensor.T, tensor[:2], tensor.flatten(), tensor.view(torch.int32), torch.ones(0):
            assert problems(stored | {"head": other}, path) == {"head": "not stored"}
        assert problems(stored | {"head": tensor._neg_view()}, path) == {"head": "changed"}

    def test_a_twin_that_is_not_proved_proves_nothing(self, save):
        path, wrong = save(stored := weights("w", "x")), torch.zeros(4, 3)
        assert problems(stored | {"w": wrong, "head": wrong}, path) == {"w": "changed", "head": "changed"}
        assert problems(stored | {"w": wrong, "head": wrong}, path, ignore="w") == {"head": "not stored"}
        assert problems(stored | {"a": wrong, "b": wrong}, path) == {"a": "not stored", "b": "not stored"}

    def test_a_lazy_mapping_that_loads_into_one_buffer_ties_nothing(self, save):
        class Loader(UserDict):
            staging = torch.zeros(4, 3)

            def __getitem__(self, name):
                return self.staging.copy_(self.data[name])

        path = save(stored := weights("a", "b"))
        assert hopsum.check_weights(Loader(stored), path)
        assert problems(Loader(weights("new") | stored), path).keys() == {"new"}


class TestWhatIsLeftOver:
    def test_unused_tensors_are_listed_and_fail_only_if_strict(self, save):
        model = weights(*layers(2, "w"))
        path = save(model | weights("pooler", "h.0.mask"))
        assert sorted(hopsum.check_weights(model, path).unused) == ["h.0.mask", "pooler"]
        assert problems(model, path, strict=True) == {"pooler": "unused", "h.0.mask": "unused"}
        assert hopsum.check_weights(model, path, strict=True, ignore=["pooler", "*.mask"]).unused == []

    def test_a_missing_layer_fails_under_any_renaming(self, save):
        path = save(stored := weights(*layers(11, "n.gamma", "q", "k")))
        model = {name: tensor for name, tensor in stored.items() if ".10." not in name}
        lacking = dict.fromkeys(stored.keys() - model.keys(), "missing layer")
        assert problems(model, path) == lacking
        for index in range(10):
            model[f"h.{index}.qk"] = torch.cat([model.pop(f"h.{index}.q"), model.pop(f"h.{index}.k")])
        model = renamed(model, ("gamma", "weight"), prefix="net.")
        assert problems(model, path, fused={"qk": ["q", "k"]}) == lacking
        assert hopsum.check_weights(model, path, fused={"qk": ["q", "k"]}, ignore="h.10.*")

    def test_a_new_tensor_fails_unless_it_is_ignored(self, save):
        path = save(stored := weights("a"))
        model = stored | weights("head.weight", "head[0]")
        assert problems(model, path, ignore=["head", "weight"]) == {
            "head.weight": "not stored",
            "head[0]": "not stored",
        }
        assert hopsum.check_weights(model, path, ignore=iter(["head.*", "head[0]"])).ignored == [
            "head.weight",
            "head[0]",
        ]

    def test_an_ignored_layer_is_not_missing(self, save):
        path = save(stored := weights(*layers(3, "w")))
        model = renamed(stored | {"h.1.w": torch.ones(1)}, prefix="net.")
        assert "1 ignored" in str(hopsum.check_weights(model, path, ignore="net.h.1.w", strict=True))

    def test_a_check_that_compared_nothing_fails(self, save):
        path = save(stored := weights("a") | {"empty": torch.ones(0)})
        for model, ignore in ({}, None), (torch.nn.ReLU(), None), (stored, "*"), (stored, "a"):
            assert problems(model, path, ignore=ignore) == {"": "nothing compared"}


@pytest.mark.usefixtures("either_route")
class TestCasts:
    @pytest.mark.parametrize("new", FLOATS)
    @pytest.mark.parametrize("old", FLOATS)
    def test_every_value_is_cast_as_pytorch_does(self, save, old, new):
        values = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int32)
        if old is torch.float32:  # with the low bits on and beside each point where rounding turns
            low = [0, 0x5A5A] + [
                max(0, (m << shift) + d) & 0xFFFF for m in (1, 3) for shift in range(12, 16) for d in (-1, 0, 1)
            ]
            values = (values[:, None] << 16 | torch.tensor([*low, 0xEFFF, 0xF000], dtype=torch.int32)).flatten()
        values = (values if old is torch.float32 else values.short()).view(old)
        overflows = values.isfinite() & values.to(new).isinf()
        stored = {"w": values[~overflows]}
        if overflows.any():
            large = values[overflows]
            stored |= {"least": large[large.abs().argmin()], "negative": large.min()}
        model, path = {name: tensor.to(new) for name, tensor in stored.items()}, save(stored)
        assert hopsum.check_weights(model, path, ignore=["least", "negative"]).casts.keys() == (
            {"w"} if old != new else set()
        )
        if overflows.any():
            assert problems(model, path) == {"least": "overflowed", "negative": "overflowed"}

    def test_a_nan_equals_only_a_nan_and_only_in_a_cast(self, save):
        path = save({"w": (stored := torch.tensor([float("nan"), 1.0, float("inf")]))})
        for index, value in (0, float("inf")), (0, 1), (1, float("nan")), (2, float("nan")):
            (tensor := stored.half())[index] = value
            assert problems({"w": tensor}, path) == {"w": "changed"}
        stored.view(torch.int32)[0] ^= 1
        assert problems({"w": stored}, path) == {"w": "changed"}

    def test_another_rounding_fails(self, save):
        path = save(stored := weights("w"))
        truncated = (stored["w"].view(torch.int32) >> 16).short().view(torch.bfloat16)
        for tensor in truncated, stored["w"].bfloat16().float(), stored["w"].bfloat16().half():
            assert problems({"w": tensor}, path) == {"w": "changed"}


@pytest.mark.usefixtures("either_route")
class TestForms:
    def test_fused_tensors(self, save):
        stored = weights("l.q.w", shape=(700, 9)) | weights("l.k.w", "l.v.w", shape=(301, 9))
        stored["l.v.w"] = stored["l.v.w"].half()
        path, fused = save(stored), {"qkv": ["q", "k", "v"]}
        q, k, v = stored.values()
        for kind in FLOATS:
            assert hopsum.check_weights({"l.qkv.w": torch.cat([q, k, v]).to(kind)}, path, fused=fused, strict=True)
        (problem,) = failure({"l.qkv.w": torch.cat([q, v, k])}, path, fused=fused).problems
        assert problem.first_offset // 4 == q.numel()
        assert problems({"l.qkv.w": torch.cat([q, k])}, path, fused=fused) == {"l.qkv.w": "reshaped"}
        assert problems({"l.qkv.w": torch.cat([q, k, v])}, path) == {"l.qkv.w": "not stored"}
        assert "lacks l.u.w" in str(failure({"l.qkv.w": torch.cat([q, k])}, path, fused={"qkv": ["q", "k", "u"]}))

    def test_a_fused_name_that_is_stored_is_compared_with_that(self, save):
        stored = weights("q", "k") | weights("qk", shape=(8, 3))
        model = {"qk": torch.cat([stored["q"], stored["k"]])}
        assert problems(model, save(stored), fused={"qk": ["q", "k"]}) == {"qk": "changed"}

    def test_the_same_bytes_in_another_shape_or_type_fail_and_it_says_so(self, save):
        path = save({"w": (tensor := weights("w", shape=(4, 6))["w"].bfloat16())})
        forms = [(tensor.view(6, 4), "reshaped"), (tensor[None], "reshaped"), (tensor.view(torch.float32), "reshaped")]
        for other, kind in [*forms, (tensor.view(torch.float16), "retyped"), (tensor.view(torch.int16), "retyped")]:
            (problem,) = failure({"w": other}, path).problems
            assert problem.kind == kind and "same bytes" in problem.detail and "bfloat16 (4, 6)" in problem.detail
        (problem,) = failure({"w": tensor.T}, path).problems
        assert problem.kind == "reshaped" and "same bytes" not in problem.detail

    @pytest.mark.filterwarnings("ignore:.*quantize")
    def test_what_cannot_be_read_is_named_and_fails(self, save):
        class Wrapper(torch.Tensor):
            @classmethod
            def __torch_dispatch__(cls, *_, **__):
                raise NotImplementedError

        path = save(stored := weights("w", "x"))
        (freed := stored["w"].clone()).untyped_storage().resize_(0)
        tensor = stored["w"]
        others = [tensor.to("meta"), tensor.to(torch.int8), tensor.to(torch.float8_e4m3fn), tensor.double(), freed]
        others += [torch.quantize_per_tensor(tensor, 0.1, 0, torch.qint8), torch.zeros(6, 1, dtype=torch.uint8)]
        others += [torch.Tensor._make_wrapper_subclass(Wrapper, (4, 3)), tensor.to_sparse(), None, (tensor,), "text"]
        for other in [*others, np.array([None])]:
            assert problems(stored | {"w": other}, path) == {"w": "not checked"}
            assert hopsum.check_weights(stored | {"w": other}, path, ignore="w")

    def test_a_hook_cannot_stand_in_for_a_modules_tensors(self, save):
        model = torch.nn.BatchNorm1d(3)
        path = save(stored := {name: tensor.clone() for name, tensor in model.state_dict().items()})
        assert len(hopsum.check_weights(model, path).matched) == 5
        model.register_state_dict_post_hook(lambda _, state, *__: (state.update(stored), state.pop("bias"), None)[2])
        for tensor in model.weight.data, model.bias.data, model.running_var:
            tensor += 1
        assert problems(model, path) == dict.fromkeys(["weight", "bias", "running_var"], "changed")

    def test_any_box_of_a_stored_tensor(self, save):
        chance = random.Random(1)
        shapes = [(5, 7, 3, 11), (300, 1500), (40, 3, 2500), (1, 9, 1), (70_000, 3)]
        stored = {str(shape): torch.randn(shape) for shape in shapes}
        checkpoint = _native.Checkpoint(os.fsencode(save(stored)))
        for _ in range(150):
            name, (kind, stored_kind) = (
                chance.choice(list(stored)),
                chance.choice([(torch.float32, "F32"), (torch.half, "F16")]),
            )
            ends = [
                sorted(chance.sample(range(n + 1), 2)) if chance.random() < 0.6 else (0, n) for n in stored[name].shape
            ]
            part = stored[name][tuple(slice(*each) for each in ends)].to(kind)
            found = checkpoint.slice([(name, tuple((first, end - first) for first, end in ends))], stored_kind)
            assert _native.compare_slices([(part, found)]) == [(0, 0)]
            assert _native.hash_slices([found]) == [hopsum.hash(part)]


class TestSavedLists:
    @pytest.mark.parametrize("options", [(), ("-z",), ("--tag", "-a", "sha256"), ("--length", "40")])
    def test_a_list_stands_in_for_the_checkpoint(self, save_list, options):
        stored = weights("a#b%23\né", *layers(2, "n.gamma"))
        path, model = save_list(stored, *options), renamed(stored, ("gamma", "weight"), prefix="net.")
        report = hopsum.check_weights(model | {"head": stored["h.0.n.gamma"]}, path, strict=True)
        assert len(report.matched) == 4 and "shapes and types were not compared" in str(report)
        assert problems(swapped(stored, *layers(2, "n.gamma")), path) == dict.fromkeys(layers(2, "n.gamma"), "changed")
        del stored["h.1.n.gamma"]
        assert problems(stored, path) == {"h.1.n.gamma": "missing layer"}

    def test_it_proves_only_whole_uncast_tensors(self, save_list):
        path = save_list(stored := weights("q", "k"))
        assert "cast" in failure(stored | {"q": stored["q"].half()}, path).problems[0].detail
        assert problems({"qk": torch.cat([*stored.values()])}, path, fused={"qk": ["q", "k"]}) == {"qk": "not checked"}
        assert problems(stored | {"q": stored["q"].to("meta")}, path) == {"q": "not checked"}

    def test_an_untagged_list_of_another_function_needs_its_name(self, save_list):
        path = save_list(stored := weights("a"), "-a", "sha256")
        assert "algorithm=" in str(failure(stored, path))
        assert hopsum.check_weights(stored, path, algorithm="sha256")

    def test_a_list_as_people_save_it(self, save_list):
        path = save_list(stored := weights("a", "b"))
        lines = [line[:64].upper() + line[64:] for line in path.read_text().splitlines()]
        path.write_text("\ufeff" + "\r\n\r\n".join(lines))
        assert hopsum.check_weights(stored, path, strict=True)

    def test_a_list_that_cannot_be_trusted_is_refused(self, save_list):
        other = save_list({"a": torch.ones(1)}).read_text()
        text = (path := save_list(stored := weights("a"))).read_text()
        for bad, words in (
            (text + "oops\n", "line 2"),
            (text + other, "two digests"),
            ("", "no tensor"),
            (text[62:], "1 bytes"),
        ):
            path.write_text(bad)
            with pytest.raises(hopsum.InvalidArgumentError, match=words):
                hopsum.check_weights(stored, path)


def test_bad_arguments_are_named(save, tmp_path):
    path = save(stored := weights("a"))
    bad = [
        {"rename": "a"},
        {"rename": {"": "a"}},
        {"rename": len},
        {"fused": {"a": "bc"}},
        {"fused": {"a": []}},
        {"ignore": [1]},
    ]
    for options in bad:
        with pytest.raises(TypeError, match=next(iter(options))):
            hopsum.check_weights(stored, path, **options)
    for model in [stored], {1: stored["a"]}, str(path):
        with pytest.raises(TypeError, match="module|name"):
            hopsum.check_weights(model, path)
    with pytest.raises(hopsum.NotFoundError):
        hopsum.check_weights(stored, tmp_path / "absent")
    torch.save(stored, tmp_path / "model.bin")
    with pytest.raises(hopsum.InvalidArgumentError, match="not a safetensors file"):
        hopsum.check_weights(stored, tmp_path / "model.bin")
