"""Tensors on the host, and checkpoints."""

import json
import os
import pickle
import random
from collections import UserDict

import ml_dtypes
import numpy as np
import pytest

import hopsum
from support import MIB, noise


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def digests_of(arrays):
    return {name: hopsum.new(array.tobytes()).digest() for name, array in arrays.items()}


def random_view(chance):
    kind = np.dtype(chance.choice(["u1", "i2", "u4", "i8", "c16"]))
    shape = [chance.choice([1, 2, 7, 33]) for _ in range(chance.randrange(5))]
    array = np.frombuffer(chance.randbytes(kind.itemsize * int(np.prod(shape))), kind).reshape(shape)
    array = array[(*(slice(None, None, chance.choice([1, 1, 2, -1])) for _ in shape), ...)]
    array = array.transpose(chance.sample(range(len(shape)), len(shape)))
    return np.broadcast_to(array, (3, *array.shape)) if chance.random() < 0.2 else array


def test_a_view_is_its_contiguous_copy():
    chance = random.Random(1)
    arrays = {str(index): random_view(chance) for index in range(300)}
    arrays["large"] = np.frombuffer(noise(6 * MIB), "u1").reshape(2048, 1024, 3).transpose(1, 0, 2)
    assert hopsum.hash_tensors(arrays) == digests_of(arrays)
    assert hopsum.hash_tensors({name: OnlyDLPack(array) for name, array in arrays.items()}) == digests_of(arrays)
    assert list(hopsum.hash_many(arrays.values())) == list(digests_of(arrays).values())


@pytest.mark.parametrize("kind", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, bool, ">i4", "datetime64[s]", "U3"])
def test_types_that_no_buffer_can_name(kind):
    array = np.arange(600).reshape(20, 30).astype(kind)
    arrays = {"plain": array, "transposed": array.T, "scalar": array[1, 1, ...], "empty": array[:0]}
    assert hopsum.hash_tensors(arrays) == digests_of(arrays)
    assert hopsum.hash(array.T) == hopsum.new(array.T).digest() == digests_of(arrays)["transposed"]


def test_tied_weights_are_hashed_once():
    weights = np.arange(10_000, dtype="f4").reshape(100, 100)
    arrays = {"z": weights, "tied": weights.ravel(), "half": weights[:50], "transposed": weights.T}
    digests = hopsum.hash_tensors(arrays)
    assert list(digests.items()) == list(digests_of(arrays).items()) and digests.size == 100_000
    assert pickle.loads(pickle.dumps(digests)).usage == digests.usage == {"cpu": 100_000}
    assert hopsum.hash_tensors({}) == {}


def test_a_lazy_mapping_may_load_into_one_buffer():
    class Loader(UserDict):
        staging = np.zeros(9, "u1")

        def __getitem__(self, name):
            self.staging[:] = self.data[name]
            return self.staging

    assert hopsum.hash_tensors(Loader(a=1, b=2)) == {"a": hopsum.hash(b"\1" * 9), "b": hopsum.hash(b"\2" * 9)}


@pytest.mark.parametrize("value", [None, 5, "text", {"a": b""}, np.array([None])])
def test_what_is_no_tensor_is_named(value):
    with pytest.raises(TypeError, match="tensor 'odd': "):
        hopsum.hash_tensors({"fine": b"", "odd": value})


def test_differences_are_named():
    differences = hopsum.compare_tensors({"a": b"1", "b": b"2", "c": b"3"}, {"a": b"1", "b": b"0", "d": b"4"})
    assert differences and differences == (["b"], ["d"], ["c"])
    assert str(differences) == "1 changed: 'b'\n1 missing: 'd'\n1 extra: 'c'"
    assert not hopsum.compare_tensors({"a": b"1"}, {"a": b"1"})
    with pytest.raises(TypeError, match="expected a digest"):
        hopsum.compare_tensors({"a": np.ones(1)}, {"a": b"1"})


def write(path, header, data):
    text = header if isinstance(header, bytes) else json.dumps(header).encode() + b"  "
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def entry(begin, end, shape=None, dtype="U8"):
    return {"dtype": dtype, "shape": [end - begin] if shape is None else shape, "data_offsets": [begin, end]}


def save(path, arrays):
    header, data = {"__metadata__": {"format": "np"}}, b""
    for name, array in arrays.items():
        header[name] = entry(len(data), len(data) + array.nbytes, array.shape, f"U{8 * array.itemsize}")
        data += array.tobytes()
    return write(path, dict(sorted(header.items())), data)


MODEL = {
    "large": np.frombuffer(noise(5 * MIB), "u2").reshape(5, -1),
    "é\n": np.arange(5, dtype="u1"),
    "empty": np.zeros((0, 3), "u4"),
    "scalar": np.array(7, "u8"),
}


@pytest.fixture
def sharded(tmp_path):
    files = {name: f"model-0000{index % 2 + 1}-of-00002.safetensors" for index, name in enumerate(MODEL)}
    for file in set(files.values()):
        save(tmp_path / file, {name: MODEL[name] for name in MODEL if files[name] == file})
    index = json.dumps({"metadata": {"total_size": 1}, "weight_map": files}, indent=2)
    (tmp_path / "model.safetensors.index.json").write_text(index, "utf-8-sig", newline="\r\n")
    (tmp_path / "._model.safetensors").write_text("left by macOS")
    return tmp_path


def test_a_checkpoint_has_its_tensors_digests_however_it_is_sharded(sharded):
    whole, index = save(sharded / "whole.safetensors", MODEL), sharded / "model.safetensors.index.json"
    for path in whole, index, sharded:
        assert hopsum.hash_checkpoint(path, algorithm="m14") == hopsum.hash_tensors(MODEL, algorithm="m14")
    index.unlink()
    with pytest.raises(hopsum.InvalidArgumentError, match="is also in"):
        hopsum.hash_checkpoint(sharded)
    whole.unlink()
    assert hopsum.hash_checkpoint(sharded) == digests_of(MODEL)


def test_a_file_of_a_checkpoint_that_is_not_read_is_named(sharded, caplog):
    hopsum.hash_checkpoint(sharded)
    assert not caplog.text
    save(sharded / "mtp.safetensors", {"more": MODEL["scalar"]})
    assert hopsum.hash_checkpoint(sharded) == digests_of(MODEL)
    assert "mtp.safetensors" in caplog.text


def test_a_checkpoint_with_a_part_missing_has_no_digests(sharded):
    save(second := sharded / "model-00002-of-00002.safetensors", {"scalar": MODEL["scalar"]})
    with pytest.raises(hopsum.InvalidArgumentError, match="though the index says so"):
        hopsum.hash_checkpoint(sharded)
    second.unlink()
    with pytest.raises(hopsum.NotFoundError, match=second.name):
        hopsum.hash_checkpoint(sharded)
    (sharded / "model.safetensors.index.json").unlink()
    with pytest.raises(hopsum.NotFoundError, match="only 1 of its 2 shards"):
        hopsum.hash_checkpoint(sharded)
    (sharded / "empty").mkdir()
    with pytest.raises(hopsum.NotFoundError, match="no safetensors file"):
        hopsum.hash_checkpoint(sharded / "empty")


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"a": entry(0, 11)}, 'tensor "a": it ends 1 bytes past the end'),
        ({"a": entry(0, 9)}, "last 1 bytes are in no tensor"),
        ({"a": entry(0, 6), "b": entry(5, 10)}, 'tensor "b" overlaps "a"'),
        ({"a": entry(0, 4), "b": entry(5, 10)}, 'tensor "b" comes after bytes'),
        ({"a": entry(0, 10, [10], "BF16")}, 'tensor "a": its range has 10 bytes, and its shape and type make 20'),
        ({"a": entry(0, 10, [2**61 + 10])}, "too large"),
        ({"a": entry(10, 0, [10])}, "ends before it begins"),
        ({"a": entry(-1, 10)}, 'tensor "a": it needs'),
        ({"a": entry(0, 10, dtype="TEXT")}, "unknown"),
        ({"\33[2J": 5}, r'tensor "\\u001b\[2J": it needs'),
        (b'{"a": %s, "a": %s}' % tuple(json.dumps(entry(at, at + 5)).encode() for at in (0, 5)), '"a" comes twice'),
        (b"[]", "not an object"),
        (b'{"a": ', "broken at byte"),
        (b'{"a": ' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_that_lies_is_refused(tmp_path, header, words):
    with pytest.raises(hopsum.InvalidArgumentError, match=f"model.safetensors: .*{words}"):
        hopsum.hash_checkpoint(write(tmp_path / "model.safetensors", header, bytes(10)))


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("a.safetensors", b"", "too short"),
        ("a.safetensors", b"version https://git-lfs", "Git LFS pointer"),
        ("a.safetensors", b"\xff\0\0\0\0\0\0\0{", "cut short"),
        ("a.safetensors", b"\2\0\0\0\0\0\0\0{}", "holds no tensor"),
        ("a.bin", b"PK\3\4\0\0\x08\x08", "not a safetensors file"),
        ("config.json", b'{"layers": 3}', "no weight_map"),
        ("index.json", b'{"weight_map": {"a": "../a"}}', "in or below"),
    ],
)
def test_what_is_no_checkpoint_is_refused(tmp_path, name, contents, words):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(hopsum.InvalidArgumentError, match=words):
        hopsum.hash_checkpoint(tmp_path / name)


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.safetensors")
    with pytest.raises(hopsum.InvalidArgumentError, match="not a regular file"):
        hopsum.hash_checkpoint(tmp_path)
