"""check_weights and hash_tensors on DTensors, with ranks on the CPU."""

from contextlib import contextmanager
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from safetensors.torch import save_file
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DeviceMesh, DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import hopsum
from ranks import Worlds, on_ranks


@pytest.fixture(scope="module")
def worlds():
    yield (worlds := Worlds())
    worlds.stop()


def line():
    return init_device_mesh("cpu", (dist.get_world_size(),))


def spread(tensor, mesh, *placements):
    return distribute_tensor(tensor.clone(), mesh, placements, src_data_rank=None)


def save(tensors, folder):
    """Each rank has a copy of its own, as on a cluster."""
    path = folder / f"{dist.get_rank()}.safetensors"
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, path)
    return path


def assert_same_everywhere(value):
    dist.all_gather_object(values := [None] * dist.get_world_size(), value)
    assert all(each == value for each in values), values


def problems(*arguments, **options):
    with pytest.raises(hopsum.WeightsDifferError) as caught:
        hopsum.check_weights(*arguments, **options)
    assert_same_everywhere(str(caught.value))
    return {(each.name, each.kind, each.ranks) for each in caught.value.report.problems}


@contextmanager
def flipped(tensor, is_here):
    local = (tensor.to_local() if isinstance(tensor, DTensor) else tensor).data
    data = local.view(torch.uint8) if is_here else torch.zeros(1, dtype=torch.uint8)
    data[(-1,) * data.dim()] ^= 1
    yield
    data[(-1,) * data.dim()] ^= 1


def network():
    model = torch.nn.Sequential(torch.nn.Linear(50, 204), torch.nn.Linear(204, 50), torch.nn.Linear(50, 2))
    model.append(torch.nn.Linear(50, 2, bias=False))[3].weight = model[2].weight
    return model, {name: tensor.clone() for name, tensor in model.state_dict().items() if name != "3.weight"}


@on_ranks(3)
def test_each_rank_checks_its_own_shard(rank, folder):
    mesh, axes = line(), {"rows": 0, "columns": 1, "last": -1, "two": 0, "one": 0}
    shapes = {
        "rows": (1000, 33),
        "columns": (70, 4001),
        "last": (5, 6, 8),
        "two": (2, 9),
        "one": (1,),
        "replica": (9, 9),
    }
    stored = {name: torch.randn(shape) for name, shape in (shapes | {"plain": (3,)}).items()}
    path = save(stored, folder)
    for kind in torch.float32, torch.bfloat16:
        model = {name: spread(stored[name].to(kind), mesh, Shard(axis)) for name, axis in axes.items()}
        model |= {"replica": spread(stored["replica"].to(kind), mesh, Replicate()), "plain": stored["plain"].clone()}
        with mock.patch.object(DTensor, "redistribute", side_effect=AssertionError("it was gathered")):
            report = hopsum.check_weights(model, path, strict=True)
        assert report.ranks == [0, 1, 2] and "7 of 7 tensors on 3 ranks" in str(report)
        assert report.notes == [f"rank {each} read {folder}/{each}.safetensors instead" for each in (1, 2)]
        assert_same_everywhere(report)
        for name, culprit in (
            ("rows", 2),
            ("columns", 1),
            ("last", 2),
            ("two", 1),
            ("one", 0),
            ("replica", 1),
            ("plain", 2),
        ):
            with flipped(model[name], rank == culprit):
                assert problems(model, path) == {(name, "changed", (culprit,))}


@on_ranks(3)
def test_shards_in_the_wrong_place_fail(rank, folder):
    path, mesh = save({"w": (stored := torch.randn(6, 6))}, folder), line()
    model = {"w": DTensor.from_local(stored.chunk(3)[(0, 2, 1)[rank]], mesh, [Shard(0)])}
    assert {each for _, _, ranks in problems(model, path) for each in ranks} == {1, 2}
    with pytest.raises(hopsum.WeightsDifferError, match="w on ranks? 1.* of the shard"):
        hopsum.check_weights(model, path)


@on_ranks(3)
def test_fused_and_tied_shards(rank, folder):
    stored = {"q": torch.randn(7, 4), "k": torch.randn(2, 4), "v": torch.randn(2, 4), "wte": torch.randn(2, 4)}
    path, mesh, fused = save(stored, folder), line(), {"qkv": ["q", "k", "v"]}
    joined, embedding = torch.cat([stored[name] for name in "qkv"]), spread(stored["wte"], mesh, Shard(0))
    for axis in 0, 1:
        model = {"qkv": spread(joined.half(), mesh, Shard(axis)), "wte": embedding, "head": embedding}
        assert hopsum.check_weights(model, path, fused=fused).tied == {"head": "wte"}
    model["head"] = spread(stored["wte"], mesh, Shard(0))
    assert problems(model, path, fused=fused) == {("head", "not stored", (0, 1))}


@on_ranks(3)
def test_a_shard_that_nobody_checked_fails(rank, folder):
    stored, mesh = {"a": torch.randn(6), "b": torch.randn(6)}, line()
    path, model = save(stored, folder), {name: spread(tensor, mesh, Shard(0)) for name, tensor in stored.items()}
    assert problems({"a": model["a"]} if rank == 1 else model, path) == {("b", "not checked", (1,))}
    assert problems(model, path, ignore="b" if rank == 0 else None) == {("b", "not checked", (0,))}
    assert problems({} if rank == 2 else {"a": model["a"]}, path, group=dist.group.WORLD) == {
        ("a", "not checked", (2,))
    }
    alone = [dist.new_group([each]) for each in range(3)][rank]
    with pytest.raises(hopsum.InvalidArgumentError, match="some shards are on ranks"):
        hopsum.check_weights(model, path, group=alone)
    with pytest.raises(hopsum.InvalidArgumentError, match="do not make up the whole"):
        hopsum.hash_tensors(model, group=alone)

    (saved := folder / f"{rank}.k12").write_text("".join(f"{hopsum.hash(stored[n]).hex()}  m#{n}\n" for n in stored))
    model["a"] = spread(stored["a"], mesh, Replicate())
    assert problems(model, saved) == {("b", "not checked", (0, 1, 2))}
    if rank == 1:
        model["b"].to_local().untyped_storage().resize_(0)
    assert problems(model, path) == {("b", "not checked", (1,))}


@on_ranks(3)
def test_plain_replicas_are_checked_together_only_in_a_group(rank, folder):
    path = save(model := {"w": torch.randn(9)}, folder)
    if rank == 0:
        assert hopsum.check_weights(model, path).ranks == []
    with flipped(model["w"], rank == 1):
        assert problems(model, path, group=dist.group.WORLD) == {("w", "changed", (1,))}


@on_ranks(3)
def test_an_error_on_one_rank_is_raised_on_all(rank, folder):
    path, mesh, group = save(stored := {"w": torch.randn(6, 2)}, folder), line(), dist.group.WORLD
    model = {"w": spread(stored["w"], mesh, Shard(0))}
    with pytest.raises(hopsum.NotFoundError, match="rank 1: .*absent"):
        hopsum.check_weights(model, folder / "absent" if rank == 1 else path)
    with pytest.raises(hopsum.Error, match="rank 2: ZeroDivisionError"):
        hopsum.check_weights(model, path, rename=lambda name: 1 / 0 if rank == 2 else name)
    with pytest.raises(TypeError, match="rank 0: .*name"):
        hopsum.check_weights(model | ({5: None} if rank == 0 else {}), path)
    with pytest.raises(TypeError, match="rank 1: tensor 'x'"):
        hopsum.hash_tensors(model | {"x": None if rank == 1 else b""}, group=group)
    with pytest.raises(hopsum.InvalidArgumentError, match="'x': it was not given on ranks 0, 2"):
        hopsum.hash_tensors(model | ({"x": b""} if rank == 1 else {}), group=group)
    with pytest.raises(hopsum.InvalidArgumentError, match="same function"):
        hopsum.hash_tensors(model, group=group, customization=str(rank))
    with pytest.raises(hopsum.InvalidArgumentError, match="disagree"):
        hopsum.hash_tensors(stored if rank == 0 else model, group=group)
    with (
        mock.patch("hopsum._native.join_summaries", side_effect=MemoryError),
        pytest.raises(hopsum.Error, match="Memory"),
    ):
        hopsum.hash_tensors(model, group=group)

    uneven = DTensor.from_local(stored["w"].split([2, 1, 3])[rank], mesh, [Shard(0)], shape=(6, 2), stride=(2, 1))
    for odd, words in (DTensor.from_local(stored["w"], mesh, [Partial()]), "not supported"), (uneven, "its shard is"):
        with pytest.raises(TypeError, match=f"tensor 'w': .*{words}"):
            hopsum.check_weights({"w": odd}, path)
        with pytest.raises(TypeError, match=f"tensor 'w': .*{words}"):
            hopsum.hash_tensors({"w": odd}, group=group)
    assert hopsum.check_weights(model, path)


@on_ranks(3)
def test_sharded_digests_are_those_of_the_whole_tensors(rank, folder):
    mesh, group = line(), dist.group.WORLD
    sizes = 0, 1, 2, 8191, 8192, 8193, 3 * 4096, 16384, 3 * 8192, 3 * 8192 + 1, 6 * 8192, 9 * 8192 - 1, 7_000_001
    whole = {str(size): torch.randint(256, (size,), dtype=torch.uint8) for size in sizes}
    whole |= {"matrix": torch.randn(100, 333), "one row": torch.randn(1, 9000), "transposed": torch.randn(70, 500).T}
    model = {name: spread(tensor, mesh, Shard(0)) for name, tensor in whole.items()}
    others = {"plain": torch.randn(5000), "bytes": b"abc"}
    whole |= others | {"replica": whole["matrix"], "tied": whole["matrix"]}
    model |= others | {"replica": spread(whole["matrix"], mesh, Replicate()), "tied": model["matrix"]}
    model = dict(reversed(model.items())) if rank == 1 else model
    for function in {}, {"algorithm": "kt256", "customization": "mine" * 3000, "length": 99}:
        digests = hopsum.hash_tensors(model, group=group, **function)
        assert digests == hopsum.hash_tensors(whole, **function) and list(digests) == list(model)
    assert hopsum.hash_tensors({}, group=group) == {}

    with pytest.raises(TypeError, match="distributed.*group="):
        hopsum.hash_tensors(model)
    with pytest.raises(TypeError, match="process group.*not DeviceMesh"):
        hopsum.hash_tensors(model, group=mesh)
    with pytest.raises(hopsum.InvalidArgumentError, match="not in the group"):
        hopsum.hash_tensors(model, group=dist.GroupMember.NON_GROUP_MEMBER)
    with pytest.raises(TypeError, match="tensor 'columns': .*another axis"):
        hopsum.hash_tensors({"columns": spread(whole["matrix"], mesh, Shard(1))}, group=group)
    with pytest.raises(hopsum.InvalidArgumentError, match="no leaves"):
        hopsum.hash_tensors(model, group=group, algorithm="sha256")
    for name in "plain", "replica":
        with (
            flipped(model[name], rank == 2),
            pytest.raises(hopsum.InvalidArgumentError, match=f"'{name}'.* from rank 2"),
        ):
            hopsum.hash_tensors(model, group=group)


@on_ranks(3)
def test_a_few_collectives_exchange_under_a_hundredth(rank, folder):
    local = torch.zeros(1001, 2047)
    model = {str(index): DTensor.from_local(local, line(), [Shard(0)]) for index in range(12)}
    with (
        mock.patch.object(dist, "all_to_all_single", wraps=dist.all_to_all_single) as exchanges,
        mock.patch.object(dist, "all_gather_object", wraps=dist.all_gather_object) as gathers,
    ):
        hopsum.hash_tensors(model, group=dist.group.WORLD)
    assert (exchanges.call_count, gathers.call_count) == (1, 3)
    sent = exchanges.call_args.args[1].nbytes + 3 * sum(len(call.args[1][rank]) for call in gathers.call_args_list)
    assert sent < len(model) * local.nbytes / 100


@on_ranks(3)
def test_a_mesh_of_some_of_the_ranks(rank, folder):
    path, mesh = save(stored := {"w": torch.randn(5, 3000), "r": torch.tensor(1.0)}, folder), DeviceMesh("cpu", [0, 2])
    model = {"w": spread(stored["w"], mesh, Shard(0)), "r": spread(stored["r"], mesh, Replicate())}
    if rank != 1:
        assert hopsum.check_weights(model, path).ranks == [0, 2]
        assert hopsum.hash_tensors(model, group=mesh.get_group()) == hopsum.hash_tensors(stored)
    assert hopsum.check_weights(model, path, group=dist.group.WORLD)
    assert hopsum.hash_tensors(model, group=dist.group.WORLD) == hopsum.hash_tensors(stored)


@on_ranks(3)
def test_a_model_under_fsdp(rank, folder):
    model, stored = network()
    path = save(stored, folder)
    fully_shard(model, mesh=line())
    assert hopsum.check_weights(model, path).tied == {"3.weight": "2.weight"}
    digests = hopsum.hash_tensors(model.state_dict(), group=dist.group.WORLD)
    assert hopsum.compare_tensors(digests, hopsum.hash_checkpoint(path)) == ([], [], ["3.weight"])
    with flipped(model[1].weight, rank == 2):
        assert problems(model, path) == {("1.weight", "changed", (2,))}
    model.unshard()  # as the root is after a forward pass
    model[1].weight.data.zero_()  # the check discards this gathered copy, so the model never computes with it
    assert hopsum.check_weights(model, path).ranks == [0, 1, 2]
    model.unshard()
    assert torch.equal(model[1].weight, stored["1.weight"])


@on_ranks(4)
def test_fsdp_over_tensor_parallelism(rank, folder):
    (model, stored), mesh = network(), init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    path = save(stored, folder)
    parallelize_module(model, mesh["tensor"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
    fully_shard(model, mesh=mesh["data"])
    assert hopsum.check_weights(model, path).ranks == [0, 1, 2, 3]
    for name in "0.weight", "1.weight", "1.bias":
        for culprit in 1, 2:
            with flipped(model.get_parameter(name), rank == culprit):
                assert problems(model, path) == {(name, "changed", (culprit,))}
    digests = hopsum.hash_tensors({"w": model[0].weight}, group=dist.group.WORLD)
    assert digests == {"w": hopsum.hash(stored["0.weight"])}


@on_ranks(4)
def test_replicas_of_shards_are_each_checked(rank, folder):
    path, mesh = save(stored := {"w": torch.randn(7, 5001)}, folder), init_device_mesh("cpu", (2, 2))
    for placements in (Shard(0), Shard(0)), (Shard(0), Replicate()), (Replicate(), Shard(0)):
        model = {"w": spread(stored["w"], mesh, *placements)}
        assert hopsum.check_weights(model, path)
        assert hopsum.hash_tensors(model, group=dist.group.WORLD) == hopsum.hash_tensors(stored)
    with flipped(model["w"], rank == 3):
        assert problems(model, path) == {("w", "changed", (3,))}
        with pytest.raises(hopsum.InvalidArgumentError, match="replica on rank 1 differs from rank 3"):
            hopsum.hash_tensors(model, group=dist.group.WORLD)
